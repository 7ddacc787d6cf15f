package admin

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed page
var pageFiles embed.FS

// statusPage serves the page and its assets. Its policy allows nothing
// else, so even a fault in its escaping could run no script.
func statusPage() http.Handler {
	files, _ := fs.Sub(pageFiles, "page") // The name is valid.
	server := http.FileServerFS(files)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy",
			"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'")
		server.ServeHTTP(w, r)
	})
}
