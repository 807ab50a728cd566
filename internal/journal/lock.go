package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

const (
	// lockFile is root's alone, or any user could keep root from making changes.
	lockFile = "/run/pcipass/lock"
	// busyFile is locked along with it, for anyone to test without taking it.
	busyFile  = "/run/pcipass/busy"
	lockRetry = 20 * time.Millisecond
)

// ErrLocked says that another change held the lock for the whole time-out.
var ErrLocked = errors.New("another change has not finished")

// Locked is the journal while this process alone may change the host.
type Locked struct {
	journal *Journal
	lock    *flock.Flock
	busy    *os.File
	runner  *runner
}

// Unrecorded stands in for the lock where a user may neither take it nor write the journal. Its changes
// are rolled back like any other, but leave no entry, so they can be neither undone nor recovered.
func (j *Journal) Unrecorded() *Locked { return &Locked{journal: j, runner: &runner{Journal: j}} }

// Lock waits for other changes to end. If it has to wait, it calls waiting first.
func (j *Journal) Lock(ctx context.Context, waiting func()) (*Locked, error) {
	if err := os.MkdirAll(filepath.Dir(j.Locate(lockFile)), 0o755); err != nil {
		return nil, fmt.Errorf("cannot take the lock: %w", err)
	}
	lock := flock.New(j.Locate(lockFile), flock.SetPermissions(0o600))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		waiting()
		wait, cancel := context.WithTimeout(ctx, cmp.Or(j.LockTimeout, j.Timeout))
		defer cancel()
		_, err = lock.TryLockContext(wait, lockRetry)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, ErrLocked
	case err != nil:
		return nil, fmt.Errorf("cannot take the lock: %w", err)
	}
	busy, err := os.OpenFile(j.Locate(busyFile), os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot take the lock: %w", err), lock.Close())
	}
	// Without it, others would only mistake this change for one that crashed.
	_ = unix.FcntlFlock(busy.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
	return &Locked{j, lock, busy, &runner{Journal: j}}, nil
}

// Unlock lets the next change begin.
func (l *Locked) Unlock() {
	if l.lock != nil {
		_ = l.busy.Close()
		_ = l.lock.Close()
	}
}

// Busy reports whether some process holds the lock.
func (j *Journal) Busy() bool {
	file, err := os.Open(j.Locate(busyFile))
	if err != nil {
		return false
	}
	defer file.Close()
	probe := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &probe) == nil && probe.Type != unix.F_UNLCK
}

// Abandoned lists the unfinished changes that no process is working on. It needs no root.
func (j *Journal) Abandoned() []ID {
	ids, _ := j.list(unfinishedDir)
	if len(ids) == 0 || j.Busy() {
		return nil
	}
	// A change may have ended between the two looks.
	ids, _ = j.list(unfinishedDir)
	return ids
}
