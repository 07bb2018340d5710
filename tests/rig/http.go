package rig

import (
	"io"
	"net/http"
	"testing"
	"time"
)

// Response is an HTTP response, read to its end.
type Response struct {
	Status int // 0 if the request failed
	Header http.Header
	Body   string
}

// Get requests url with the given header names and values, in turn. It may be
// called from any goroutine.
func Get(t testing.TB, url string, headers ...string) Response {
	t.Helper()
	res, err := fetch(url, headers...)
	if err != nil {
		t.Error(err)
	}
	return res
}

func fetch(url string, headers ...string) (Response, error) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return Response{}, err
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	res, err := (&http.Client{Timeout: time.Minute}).Do(req)
	if err != nil {
		return Response{}, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return Response{Status: res.StatusCode, Header: res.Header, Body: string(body)}, err
}
