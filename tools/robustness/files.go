package main

import (
	"math/rand/v2"
	"os"
	"strings"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// configFile is a file in the replicas' config folder.
type configFile struct {
	t    lab.T
	path string
	// text is its last good content.
	text string
}

func (f *configFile) save(text string) {
	f.text = text
	f.write(text)
}

// write replaces the file at once, as an editor or the kubelet does.
func (f *configFile) write(text string) {
	draft := f.path + ".draft"
	lab.Must(f.t, os.WriteFile(draft, []byte(text), 0o600))
	lab.Must(f.t, os.Rename(draft, f.path))
}

// spoilers each make a text that pilotd cannot take. None empties it or cuts
// it where YAML may end, since that would be a deletion as far as anyone can tell.
var spoilers = []func(text string) string{
	func(text string) string { return strings.Replace(text, "]", "", 1) },
	func(text string) string { return text[:strings.LastIndex(text, "}")] },
	func(text string) string { return strings.Replace(text, "\nspec:", "\n\tspec:", 1) },
	func(text string) string { return strings.Replace(text, "\nspec: {", "\nspec: {misspelt: true, ", 1) },
	func(text string) string { return strings.Replace(text, "\nkind: ", "\nkind ", 1) },
	func(text string) string { return "<<<<<<< HEAD\n" + text + "\n=======\n" },
	func(text string) string { return strings.Repeat("\x00", len(text)) },
}

func (f *configFile) spoil(random *rand.Rand) (mend func()) {
	how := random.IntN(len(spoilers))
	f.t.Logf("          (spoiler %d)", how)
	f.write(spoilers[how](f.text))
	return func() { f.write(f.text) }
}
