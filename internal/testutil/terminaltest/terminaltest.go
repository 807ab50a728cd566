// Package terminaltest runs a program in a pseudo-terminal, and shows its screen.
package terminaltest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

const patience = 20 * time.Second

// Terminal is an emulated terminal with a program in it.
type Terminal struct {
	Screen      *vt.SafeEmulator
	master, tty *os.File
}

// Start runs a command. A mute terminal answers no query, as on a serial console.
func Start(cmd *exec.Cmd, width, height int, mute bool) (*Terminal, error) {
	master, tty, err := pty.Open()
	if err != nil {
		return nil, err
	}
	t := &Terminal{vt.NewSafeEmulator(width, height), master, tty}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := errors.Join(t.Resize(width, height), cmd.Start()); err != nil {
		t.Close()
		return nil, err
	}
	var answers io.Writer = master
	if mute {
		answers = io.Discard
	}
	go func() { _, _ = io.Copy(answers, t.Screen) }()
	go func() { _, _ = io.Copy(t.Screen, master) }()
	return t, nil
}

// Close ends the terminal.
func (t *Terminal) Close() { _, _ = t.tty.Close(), t.master.Close() }

// Resize changes the size, and so signals the program.
func (t *Terminal) Resize(width, height int) error {
	t.Screen.Resize(width, height)
	return pty.Setsize(t.tty, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)})
}

// Text is what the screen shows.
func (t *Terminal) Text() string { return ansi.Strip(t.Screen.Render()) }

// Press types keys, and then waits until the screen shows a text.
func (t *Terminal) Press(keys, text string) error {
	if _, err := t.master.WriteString(keys); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); !strings.Contains(t.Text(), text); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("after %q, the screen does not show %q:\n%s", keys, text, t.Text())
		}
	}
	return nil
}

// Cooked reports whether the terminal echoes and edits lines, as a shell expects.
func (t *Terminal) Cooked() bool {
	modes, err := unix.IoctlGetTermios(int(t.tty.Fd()), unix.TCGETS)
	return err == nil && modes.Lflag&(unix.ECHO|unix.ICANON) == unix.ECHO|unix.ICANON
}
