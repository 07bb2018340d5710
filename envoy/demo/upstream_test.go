package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestUpstreamObeysTheQuery(t *testing.T) {
	for query, want := range map[string]struct {
		status int
		after  time.Duration
	}{
		"":                    {200, 0},
		"status=503":          {503, 0},
		"status=500&delay=2s": {500, 2 * time.Second},
		"status=99":           {400, 0},
		"status=600":          {400, 0},
		"status=fail":         {400, 0},
		"delay=300":           {400, 0},
		"delay=-1s":           {400, 0},
		"delay=1h":            {400, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, response := time.Now(), httptest.NewRecorder()
			answer(response, httptest.NewRequest(http.MethodGet, "/?"+query, nil))
			if took := time.Since(start); response.Code != want.status || took != want.after {
				t.Errorf("?%s: got %d after %v, want %d after %v", query, response.Code, took, want.status, want.after)
			}
		})
	}
}
