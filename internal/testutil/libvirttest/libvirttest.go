// Package libvirttest lets tests ask the real libvirt: a private daemon that has
// only the test driver, and the schema of domains.
package libvirttest

import (
	"bytes"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/digitalocean/go-libvirt"
	"github.com/digitalocean/go-libvirt/socket/dialers"
	"github.com/stretchr/testify/require"
)

const schema = "/usr/share/libvirt/schemas/domain.rng"

// Daemon is a private libvirtd. It starts with one running domain, named test.
type Daemon struct {
	// URI reaches it through Socket.
	URI, Socket string
	// Client is a connection of the test's own. It also keeps the test driver's
	// domains alive, which go when its last connection closes.
	Client *libvirt.Libvirt

	t       testing.TB
	dir     string
	program string
	command *exec.Cmd
}

func missing(t testing.TB, what, debian string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing: install %s", what, debian)
	}
	t.Skipf("%s is missing: install %s", what, debian)
}

// Start starts a daemon that ends with the test. Without libvirtd it skips the
// test or, when CI is true, fails it.
func Start(t testing.TB) *Daemon {
	t.Helper()
	program, err := exec.LookPath("libvirtd")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/libvirtd"); err != nil {
			missing(t, "libvirtd", "libvirt-daemon")
		}
	}
	// The name of t.TempDir can be too long for a socket's path.
	dir, err := os.MkdirTemp("", "libvirt")
	require.NoError(t, err)
	d := &Daemon{Socket: filepath.Join(dir, "libvirt", "libvirt-sock"), t: t, dir: dir, program: program}
	d.URI = "test:///default?socket=" + url.QueryEscape(d.Socket)
	t.Cleanup(func() {
		d.Stop()
		require.NoError(t, os.RemoveAll(dir))
	})
	for _, name := range []string{"libvirt", "drivers"} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, name), 0o700))
	}
	config := fmt.Sprintf("unix_sock_dir=%q\nauth_unix_rw=\"none\"\nauth_unix_ro=\"none\"\nlog_outputs=\"3:stderr\"\n", filepath.Dir(d.Socket))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "conf"), []byte(config), 0o600))
	d.Restart()
	return d
}

// Restart replaces the daemon with a fresh one on the same socket.
func (d *Daemon) Restart() {
	d.t.Helper()
	d.Stop()
	var log bytes.Buffer
	command := exec.Command(d.program, "-f", filepath.Join(d.dir, "conf"), "-p", filepath.Join(d.dir, "pid")) //nolint:gosec,noctx // Stop ends it
	// With no drivers to load, it touches nothing of this machine.
	command.Env = append(os.Environ(), "LIBVIRT_DRIVER_DIR="+filepath.Join(d.dir, "drivers"),
		"HOME="+d.dir, "XDG_RUNTIME_DIR="+d.dir, "XDG_CONFIG_HOME="+d.dir, "XDG_CACHE_HOME="+d.dir)
	command.Stderr = &log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(d.t, command.Start())
	d.command = command
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		socket, err := new(net.Dialer).DialContext(d.t.Context(), "unix", d.Socket)
		if err == nil {
			d.Client = libvirt.NewWithDialer(dialers.NewAlreadyConnected(socket))
			require.NoError(d.t, d.Client.ConnectToURI(libvirt.TestDefault))
			return
		}
		if time.Now().After(deadline) {
			d.Stop()
			d.t.Fatalf("libvirtd did not start: %v\n%s", err, &log)
		}
	}
}

// Stop kills the daemon.
func (d *Daemon) Stop() {
	if d.command != nil {
		_ = d.command.Process.Kill()
		_ = d.command.Wait() // it reports the kill
		d.command = nil
	}
}

// Freeze makes the daemon stop answering, with its socket still open.
func (d *Daemon) Freeze() {
	d.t.Helper()
	require.NoError(d.t, d.command.Process.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(d.command.Process.Pid, &status, syscall.WUNTRACED, nil)
	require.NoError(d.t, err)
}

// Define stores a domain, whose type must be test.
func (d *Daemon) Define(xml string) libvirt.Domain {
	d.t.Helper()
	domain, err := d.Client.DomainDefineXML(xml)
	require.NoError(d.t, err)
	return domain
}

// XML is a domain's stored config, passwords included.
func (d *Daemon) XML(name string) string {
	d.t.Helper()
	domain, err := d.Client.DomainLookupByName(name)
	require.NoError(d.t, err)
	text, err := d.Client.DomainGetXMLDesc(domain, libvirt.DomainXMLInactive|libvirt.DomainXMLSecure)
	require.NoError(d.t, err)
	return text
}

// Validate fails the test unless each domain passes libvirt's schema.
func Validate(t testing.TB, domains ...[]byte) {
	t.Helper()
	if _, err := exec.LookPath("xmllint"); err != nil {
		missing(t, "xmllint", "libxml2-utils")
	}
	if _, err := os.Stat(schema); err != nil {
		missing(t, schema, "libvirt-daemon")
	}
	require.NotEmpty(t, domains)
	dir, args := t.TempDir(), []string{"--noout", "--nonet", "--relaxng", schema}
	for i, text := range domains {
		args = append(args, filepath.Join(dir, fmt.Sprintf("%d.xml", i)))
		require.NoError(t, os.WriteFile(args[len(args)-1], text, 0o600))
	}
	output, err := exec.CommandContext(t.Context(), "xmllint", args...).CombinedOutput() //nolint:gosec // the files are ours
	for i, text := range domains {
		require.Contains(t, string(output), fmt.Sprintf("/%d.xml validates", i), "%s", text)
	}
	require.NoError(t, err, "%s", output)
}
