package main

import (
	"bytes"
	"os"
	"testing"
)

func TestPicturesAreCurrent(t *testing.T) {
	for _, p := range pictures() {
		want, err := p.svg()
		if err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(p.file); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s does not show what the engine does (%v); run go generate ./docs/pictures", p.file, err)
		}
	}
}
