package admin

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

// browser is one tab of a headless Chromium, driven through its DevTools pipe.
type browser struct {
	t       *testing.T
	in      *os.File
	out     *bufio.Reader
	session string
	lastID  int

	complaints []string // what the console got, such as breaches of the content policy
}

type params map[string]any

func openBrowser(t *testing.T) *browser {
	commands, in, err := os.Pipe()
	must(t, err)
	out, replies, err := os.Pipe()
	must(t, err)
	must(t, out.SetReadDeadline(time.Now().Add(2*time.Minute)))

	cmd := exec.Command("chromium", "--headless", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir(),
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	cmd.ExtraFiles = []*os.File{commands, replies}
	// Wait outlasts every process that shares this output, so none is left writing to the profile.
	cmd.Stderr = io.Discard
	must(t, cmd.Start())
	commands.Close()
	replies.Close()
	t.Cleanup(func() {
		in.Close() // Chromium quits when its pipe closes
		defer out.Close()
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
	})

	b := &browser{t: t, in: in, out: bufio.NewReader(out)}
	target := b.do("Target.createTarget", params{"url": "about:blank"}).TargetID
	b.session = b.do("Target.attachToTarget", params{"targetId": target, "flatten": true}).SessionID
	b.do("Page.enable", nil)
	b.do("Log.enable", nil)
	return b
}

type message struct {
	ID     int
	Method string
	Error  json.RawMessage
	Params struct{ Entry struct{ Text string } }
	Result reply
}

type reply struct {
	TargetID, SessionID string
	Result              struct{ Value string }
	ExceptionDetails    json.RawMessage
}

func (b *browser) send(method string, p params) {
	b.lastID++
	text, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
	}{b.lastID, b.session, method, p})
	must(b.t, err)
	_, err = b.in.Write(append(text, 0))
	must(b.t, err)
}

func (b *browser) await(wanted func(message) bool) reply {
	b.t.Helper()
	for {
		text, err := b.out.ReadBytes(0)
		must(b.t, err)
		var m message
		must(b.t, json.Unmarshal(text[:len(text)-1], &m))
		if m.Error != nil || m.Result.ExceptionDetails != nil {
			b.t.Fatalf("Chromium: %s", text)
		}
		if m.Method == "Log.entryAdded" {
			b.complaints = append(b.complaints, m.Params.Entry.Text)
		}
		if wanted(m) {
			return m.Result
		}
	}
}

func (b *browser) do(method string, p params) reply {
	b.t.Helper()
	b.send(method, p)
	return b.await(func(m message) bool { return m.ID == b.lastID })
}

// eval returns the value of a JavaScript expression, as text.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	return b.do("Runtime.evaluate", params{"expression": "String(" + expression + ")"}).Result.Value
}

// follow runs a script that leads to another page, and waits for that to load.
func (b *browser) follow(script string) {
	b.t.Helper()
	b.eval("window.old = true")
	b.send("Runtime.evaluate", params{"expression": script})
	for loaded := false; !loaded; loaded = b.eval("window.old") != "true" {
		b.await(func(m message) bool { return m.Method == "Page.loadEventFired" })
	}
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval("document.querySelector(`" + selector + "`).innerText")
}

func (b *browser) resize(width int) {
	b.do("Emulation.setDeviceMetricsOverride", params{"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false})
}
