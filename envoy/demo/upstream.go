package main

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const maxDelay = time.Minute

type upstreamCmd struct {
	Address string `arg:"" help:"Where to listen."`
}

func (c upstreamCmd) Run() error {
	server := http.Server{Addr: c.Address, Handler: http.HandlerFunc(answer), ReadHeaderTimeout: 10 * time.Second}
	return server.ListenAndServe()
}

// answer replies with the status and delay that the query asks for. The body
// has the request's time of arrival, which makes pacing visible.
func answer(w http.ResponseWriter, r *http.Request) {
	arrived := time.Now().UTC()
	status, err := strconv.Atoi(cmp.Or(r.FormValue("status"), "200"))
	if err != nil || status < 200 || status > 599 {
		http.Error(w, "status must be a number from 200 to 599", http.StatusBadRequest)
		return
	}
	delay, err := time.ParseDuration(cmp.Or(r.FormValue("delay"), "0s"))
	if err != nil || delay < 0 || delay > maxDelay {
		http.Error(w, "delay must be a duration such as 300ms, at most "+maxDelay.String(), http.StatusBadRequest)
		return
	}
	select {
	case <-time.After(delay):
		w.WriteHeader(status)
		fmt.Fprintf(w, "%d from upstream at %s\n", status, arrived.Format("15:04:05.0"))
	case <-r.Context().Done():
	}
}
