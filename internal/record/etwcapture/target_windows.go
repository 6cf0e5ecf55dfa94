package etwcapture

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"

	"leaktrace/etw"
	"leaktrace/internal/record"
)

// target is the process whose exit ends a recording. With --name and --all there is none.
type target struct {
	command *exec.Cmd
	// exit gives a command's exit code, or 0 for a process that was running already.
	exit    chan int
	release func()
	began   time.Time
}

// findTarget fails for a missing process or program before any session is started.
func findTarget(plan record.Plan) (*target, error) {
	t := &target{exit: make(chan int, 1), release: func() {}}
	switch {
	case plan.PID != 0:
		return t, t.watch(uint32(plan.PID))
	case len(plan.Command) > 0:
		if _, err := exec.LookPath(plan.Command[0]); errors.Is(err, exec.ErrDot) {
			return nil, fmt.Errorf(`to run the %s in the current folder, write .\%[1]s`, plan.Command[0])
		} else if err != nil {
			return nil, fmt.Errorf("cannot start the command: %w", err)
		}
		c := exec.Command(plan.Command[0], plan.Command[1:]...)
		c.Stdin, c.Stdout, c.Stderr = plan.Stdin, plan.Stdout, plan.Stderr
		// A group of its own keeps Ctrl-C from it until tracing has stopped.
		c.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
		c.WaitDelay = time.Second // its children may keep a pipe open
		t.command = c
	}
	return t, nil
}

// watch opens a running process, which also keeps its id from being reused.
func (t *target) watch(pid uint32) error {
	// An administrator needs this to open another account's service.
	_ = winio.EnableProcessPrivileges([]string{"SeDebugPrivilege"})
	missing := fmt.Errorf("no process %d is running; `tasklist` lists those that are", pid)
	process, err := windows.OpenProcess(windows.SYNCHRONIZE|windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	switch {
	case errors.Is(err, windows.ERROR_INVALID_PARAMETER):
		return missing
	case errors.Is(err, windows.ERROR_ACCESS_DENIED) && !windows.GetCurrentProcessToken().IsElevated():
		return ErrNotElevated
	case err != nil:
		return fmt.Errorf("cannot watch process %d (%w); record it with --name", pid, err)
	}
	// OpenProcess ignores an id's two low bits, and opens a process that has exited if anything still refers to it.
	if opened, _ := windows.GetProcessId(process); opened != pid || hasExited(process, 0) {
		return errors.Join(missing, windows.CloseHandle(process))
	}
	released := make(chan struct{})
	t.release = func() { close(released) }
	go func() {
		defer func() { _ = windows.CloseHandle(process) }()
		for !hasExited(process, 100) {
			select {
			case <-released:
				return
			default:
			}
		}
		t.exit <- 0
		<-released
	}()
	return nil
}

func hasExited(process windows.Handle, waitMillis uint32) bool {
	state, _ := windows.WaitForSingleObject(process, waitMillis)
	return state == windows.WAIT_OBJECT_0
}

func (t *target) start() error {
	if t.command == nil {
		return nil
	}
	t.began = time.Now()
	if err := t.command.Start(); err != nil {
		return fmt.Errorf("cannot start the command: %w", err)
	}
	go func() {
		_ = t.command.Wait() // the exit code says it all
		t.exit <- t.command.ProcessState.ExitCode()
	}()
	return nil
}

// launcherTime is the longest that a command can run and still count as a launcher of the real program.
const launcherTime = 5 * time.Second

// outlast goes on recording what a launcher has started. What another command leaves behind, such as a build server, may never end.
func (t *target) outlast(ctx context.Context, session *etw.Session, ended <-chan struct{}, host record.Host) {
	if t.command == nil {
		return
	}
	launcher := time.Since(t.began) < launcherTime && t.command.ProcessState.Success()
	running := func() []string {
		return slices.DeleteFunc(session.Descendants(), func(name string) bool { return strings.EqualFold(name, "conhost.exe") })
	}
	names := strings.Join(running(), ", ")
	switch {
	case names == "":
		return
	case !launcher:
		host.Warn(fmt.Sprintf("The command has exited, so the recording ends, although it left %s running. Record that with --name.", names))
		return
	}
	host.Warn(fmt.Sprintf("The command has exited at once, so the recording goes on until %s has too, or Ctrl-C.", names))
	for len(running()) > 0 {
		select {
		case <-ctx.Done():
			return
		case <-ended:
			return
		default:
		}
	}
}

// leave deals with a command that has outlived the recording.
func (t *target) leave(cause error, host record.Host) {
	if t.command == nil || errors.Is(cause, record.ErrHurry) {
		return
	}
	patience := 10 * time.Millisecond
	if errors.Is(cause, record.ErrInterrupted) && record.SendCtrlBreak(uint32(t.command.Process.Pid)) == nil {
		patience = 3 * time.Second
	}
	select {
	case <-t.exit:
	case <-time.After(patience):
		host.Warn(fmt.Sprintf("%s is still running, as process %d.", t.command.Args[0], t.command.Process.Pid))
	}
}
