// Package admin serves the admin port: the status page, explain and pprof.
//
// Nothing here changes the service: the page's buttons call the admin API, which also
// gives it callers' counts. The page is rendered here in full, and is of bounded size.
// It runs one script of its own, loads nothing from elsewhere, and shows callers' values only as text.
package admin

import (
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"net/http/pprof"
	"net/url"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/activity"
	"github.com/ext-limiter/ext-limiter/internal/statefile"
)

//go:embed assets
var assets embed.FS

const (
	policy = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; img-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

	maxQuery       = 64 << 10
	maxDescriptors = 64
)

// Config is what the admin port shows.
type Config struct {
	Rules    *descriptors.Live
	Engine   *engine.Engine
	Activity *activity.Recorder
	API      http.Handler // the admin API
	Version  string
	Redis    string                  // its address, with no password; empty without Redis
	State    func() statefile.Status // may be nil
}

type server struct {
	Config
	template *template.Template
}

// New returns the handler of the admin port. It must be behind the admin API's Guard.
func New(config Config) http.Handler {
	s := &server{config, parsePage()}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.status)
	mux.HandleFunc("GET /explain", s.explain)
	for _, file := range []string{"style.css", "page.js", "icon.svg"} {
		mux.HandleFunc("GET /"+file, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/"+file) })
	}
	// pprof.Cmdline is left out, since the command line may hold the Redis password.
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return guard(mux)
}

func guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		if len(r.URL.RawQuery) > maxQuery {
			http.Error(w, fmt.Sprintf("the query is longer than %d bytes", maxQuery), http.StatusRequestURITooLong)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *server) explain(w http.ResponseWriter, r *http.Request) {
	text, err := explanation(s.Rules.Current(), r.URL.Query())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, text) // an error means that the client has left
}

// explanation answers a query with a domain and descriptors, which come repeated or one to a line.
func explanation(set *descriptors.Set, query url.Values) (string, error) {
	var list [][]descriptors.Entry
	for line := range strings.Lines(strings.Join(query["descriptor"], "\n")) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		if len(list) == maxDescriptors {
			return "", fmt.Errorf("give at most %d descriptors", maxDescriptors)
		}
		entries, err := descriptors.ParseDescriptor(strings.TrimRight(line, "\r\n"))
		if err != nil {
			return "", err
		}
		list = append(list, entries)
	}
	if query.Get("domain") == "" || len(list) == 0 {
		return "", errors.New("give a domain and a descriptor, as in /explain?domain=shop&descriptor=path=/cart,user=ann")
	}
	return explain(set, query.Get("domain"), list), nil
}

func explain(set *descriptors.Set, domain string, list [][]descriptors.Entry) string {
	return set.Explain(time.Now(), domain, list).String()
}
