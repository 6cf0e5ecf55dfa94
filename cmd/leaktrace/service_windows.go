package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"

	"leaktrace/internal/monitor/counters"
	"leaktrace/internal/record"
	"leaktrace/internal/safe/private"
)

// asService answers the service manager if that started the process. The log then goes to the Application event log.
func asService(ctx context.Context, run func(ctx context.Context, log io.Writer) error) error {
	if !startedByServiceManager() {
		return run(ctx, os.Stderr)
	}
	// Without a registered source, Event Viewer puts a complaint before each entry. This fails if there is one already.
	_ = eventlog.InstallAsEventCreate("leaktrace", eventlog.Error|eventlog.Warning|eventlog.Info)
	log, err := eventlog.Open("leaktrace")
	if err != nil {
		return err
	}
	defer log.Close()
	// ctx is not passed on, since it also ends when a user logs off.
	return svc.Run("leaktrace", service{run, eventWriter{log}})
}

// startedByServiceManager leaves out svc.IsWindowsService's demand for session 0, which Wine does not have.
func startedByServiceManager() bool {
	all, _ := new(counters.Reader).Read()
	parent := int32(os.Getppid())
	return slices.ContainsFunc(all, func(p counters.Process) bool { return p.PID == parent && p.Is("services") })
}

type service struct {
	run func(ctx context.Context, log io.Writer) error
	log eventWriter
}

func (s service) Execute(_ []string, requests <-chan svc.ChangeRequest, changes chan<- svc.Status) (specific bool, status uint32) {
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	ended := make(chan error, 1)
	go func() {
		// Whoever can replace the executable has the service's rights at its next start.
		self, err := os.Executable()
		if err = cmp.Or(err, private.CheckProtected(self)); err == nil {
			err = s.run(ctx, s.log)
		}
		ended <- err
	}()
	now := svc.Status{State: svc.Running, Accepts: svc.AcceptStop | svc.AcceptShutdown}
	for {
		changes <- now
		var progress <-chan time.Time
		if now.State == svc.StopPending {
			progress = time.After(time.Second)
		}
		select {
		case err := <-ended:
			if err == nil {
				return false, 0
			}
			fmt.Fprintf(s.log, "level=ERROR %v", err)
			return true, statusFailed
		case <-progress:
			now.CheckPoint++
		case request := <-requests:
			if request.Cmd == svc.Shutdown {
				stop(record.ErrHurry)
			}
			if request.Cmd == svc.Stop || request.Cmd == svc.Shutdown {
				stop(nil)
				now = svc.Status{State: svc.StopPending, WaitHint: 10_000}
			}
		}
	}
}

// level finds an entry's in either format of the log.
var level = regexp.MustCompile(`level=\w+|"level":"\w+`)

// eventWriter makes an event of each line of the log.
type eventWriter struct{ *eventlog.Log }

func (w eventWriter) Write(line []byte) (int, error) {
	report := w.Info
	switch string(level.Find(line)) {
	case "level=ERROR", `"level":"ERROR`:
		report = w.Error
	case "level=WARN", `"level":"WARN`:
		report = w.Warning
	}
	return len(line), report(1, string(bytes.TrimSpace(line)))
}

// isPrivileged is false in an elevated terminal, whose user has chosen the files themselves.
func isPrivileged() bool { return startedByServiceManager() }
