package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/internal/adminapi"
)

// errStale follows an answer that is printed all the same, so that a script does not take it for current.
var errStale = errors.New("this may be out of date: Redis is unavailable, so the replica gave what it last saw")

// clientFlags are the flags of the commands that call a running service.
type clientFlags struct {
	Admin      string     `default:"127.0.0.1:6070" help:"The admin port of any replica, as HOST:PORT or a URL."`
	AdminToken adminToken `placeholder:"TOKEN" help:"The service's admin token, if it has one. Prefer the variable, since ps shows flags."`
	JSON       bool       `name:"json" env:"-" help:"Print JSON instead of a table."`
}

// Validate is called by kong.
func (f *clientFlags) Validate() error { return f.AdminToken.check() }

func (f *clientFlags) client() adminapi.Client {
	log.SetOutput(io.Discard) // net/http would log the raw bytes that a gRPC port greets it with
	return adminapi.Client{Address: f.Admin, Token: f.AdminToken.text()}
}

// print writes an answer as JSON, or as a table whose first row is the heading.
func (f *clientFlags) print(answer any, table [][]string, stale bool) (err error) {
	if f.JSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(answer)
	} else {
		_, err = os.Stdout.WriteString(formatTable(table))
	}
	if err == nil && stale {
		return errStale
	}
	return err
}

// printChange is print for the answer to a change. Its notes go to standard error, unless the JSON carries them.
func (f *clientFlags) printChange(answer any, table [][]string, notes []string) error {
	err := f.print(answer, table, false)
	if !f.JSON {
		for _, note := range notes {
			fmt.Fprintln(os.Stderr, "note:", printable(note))
		}
	}
	return err
}

func formatTable(rows [][]string) string {
	var aligned, text strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(columns, printable(cell), "\t")
		}
		fmt.Fprintln(columns)
	}
	columns.Flush() // a Builder does not fail
	for line := range strings.Lines(aligned.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String()
}

// printable quotes text that a terminal could take for commands.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// jsonSafe respells a descriptor so that JSON can carry it, whatever its bytes. An empty one stays so.
func jsonSafe(descriptor string) (string, error) {
	if descriptor == "" {
		return "", nil
	}
	entries, err := descriptors.ParseDescriptor(descriptor)
	return descriptors.FormatDescriptor(entries), err
}

// targetCell names a descriptor or a match, or else a resource.
func targetCell(descriptor, resource string) string {
	if descriptor != "" {
		return descriptor
	}
	return "resource " + resource
}

func numberCell(n int64) string { return strconv.FormatInt(n, 10) }
