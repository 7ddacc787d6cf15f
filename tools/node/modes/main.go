// Command modes prints the mode of everything in a folder, so that two kubelets' volumes can be compared.
package main

import (
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"regexp"
)

// dated matches the folder that a kubelet names after the time of a volume's last update.
var dated = regexp.MustCompile(`\.\.[0-9][0-9_.]*`)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: modes FOLDER")
	}
	err := filepath.WalkDir(os.Args[1], func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == os.Args[1] {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			fmt.Println(dated.ReplaceAllString(path, "..DATE"), info.Mode())
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}
