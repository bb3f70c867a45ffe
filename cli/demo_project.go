package cli

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"ebb/eventlog/disk"
)

const (
	demoFolder      = "ebb-demo"
	demoChannel     = "adt-to-lab"
	demoChannelFile = "channels/" + demoChannel + "/channel.yaml"
	// demoMark opens the files that a later demo may replace.
	demoMark = "# Written by ebb demo"
)

// A demoProject says how to reach the demo's engine.
type demoProject struct {
	Dir     string `json:"dir"`
	MLLP    string `json:"mllp"`
	Console string `json:"console"`
	Token   string `json:"token"`

	port int // of MLLP
}

// writeDemoProject keeps the key, the store and the transform of an earlier
// demo, and gives it ports that are free today.
func writeDemoProject(dir string) (demoProject, error) {
	switch old, err := os.ReadFile(filepath.Join(dir, projectFile)); {
	case err == nil && !bytes.Contains(old, []byte(demoMark)):
		return demoProject{}, refusal("exists", dir+" holds a project that is not the demo's",
			"run ebb demo in another folder")
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return demoProject{}, err
	}
	ports, err := freePorts(2)
	if err != nil {
		return demoProject{}, err
	}
	mllpPort, consolePort := number(ports[0]), number(ports[1])
	p := demoProject{
		Dir:     dir,
		MLLP:    "127.0.0.1:" + mllpPort,
		Console: "http://127.0.0.1:" + consolePort + "/",
		Token:   rand.Text(),
		port:    ports[0],
	}
	files, err := projectFiles("hl7", "demo")
	if err != nil {
		return p, err
	}
	// The folder is private because ebb.yaml holds the token.
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return p, err
	}
	settings := strings.NewReplacer("${MLLP_PORT}", mllpPort, "${CONSOLE_PORT}", consolePort, "${TOKEN}", p.Token)
	replaced := []string{demoChannelFile, projectFile}
	for _, path := range replaced {
		files[path] = []byte(settings.Replace(string(files[path])))
	}
	if _, _, err := writeProject(dir, files); err != nil {
		return p, err
	}
	for _, path := range replaced {
		if err := disk.Replace(filepath.Join(dir, path), files[path]); err != nil {
			return p, err
		}
	}
	return p, nil
}

// slowDemoClocks leaves time to open a message in the console. The running engine takes the edit up.
func slowDemoClocks(dir string) error {
	path := filepath.Join(dir, projectFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	slower := strings.NewReplacer(
		"content: 3s", "content: 2m",
		"metadata: 6s", "metadata: 5m",
		"retentionInterval: 1s", "retentionInterval: 15s",
	)
	return disk.Replace(path, []byte(slower.Replace(string(text))))
}

// freePorts holds each port until it has them all, so that they differ.
func freePorts(n int) (ports []int, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}
