//go:build unix

package record

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const shell = "/bin/sh"

func (c *Command) configure(plan *Plan) error {
	// Ctrl-C would kill the program before its snapshot. It gets SIGTERM afterwards instead, as under perf record.
	if _, err := os.Stat(shell); err == nil && plan.SnapshotAtStop && inForeground() {
		c.ignoresInterrupt = true
		c.Cmd.Path, c.Cmd.Args = shell, append([]string{"sh", "-c", `trap "" INT; exec "$@"`, "sh"}, c.Cmd.Args...)
	}
	if plan.User == "" {
		return nil
	}
	account, err := user.Lookup(plan.User)
	if _, notNumber := strconv.Atoi(plan.User); err != nil && notNumber == nil {
		account, err = user.LookupId(plan.User)
	}
	if err != nil {
		return fmt.Errorf("cannot run the command as %s: %w", plan.User, err)
	}
	return c.runAs(account)
}

func (c *Command) runAs(account *user.User) error {
	number := func(id string) uint32 {
		n, _ := strconv.ParseUint(id, 10, 32) // os/user has checked it
		return uint32(n)
	}
	credential := &syscall.Credential{Uid: number(account.Uid), Gid: number(account.Gid)}
	if int(credential.Uid) == os.Geteuid() {
		return nil
	}
	if os.Geteuid() != 0 {
		return fmt.Errorf("only root can run the command as %s", account.Username)
	}
	groups, _ := account.GroupIds() // without a list it has its own group alone
	for _, group := range groups {
		credential.Groups = append(credential.Groups, number(group))
	}
	c.Cmd.SysProcAttr = &syscall.SysProcAttr{Credential: credential}
	c.Cmd.Env = append(c.Cmd.Environ(), "HOME="+account.HomeDir, "USER="+account.Username, "LOGNAME="+account.Username)
	return nil
}

// inForeground is true if the terminal sends the keyboard's signals to this process group.
func inForeground() bool {
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer unix.Close(terminal)
	group, err := unix.IoctlGetInt(terminal, unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

func (c *Command) signal(cause error) error {
	switch {
	case errors.Is(cause, ErrHangup):
		return c.Cmd.Process.Signal(syscall.SIGHUP)
	case errors.Is(cause, ErrHurry), c.ignoresInterrupt:
		return c.Cmd.Process.Signal(syscall.SIGTERM)
	case inForeground():
		return nil // it has had Ctrl-C from the terminal
	}
	return c.Cmd.Process.Signal(syscall.SIGINT)
}

// bySignal is what a shell adds to a signal's number to make an exit status.
const bySignal = 128

func exitStatus(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return bySignal + int(status.Signal())
	}
	return state.ExitCode()
}

func diedOfRelay(status int) bool {
	return status == bySignal+int(syscall.SIGTERM) || status == bySignal+int(syscall.SIGHUP)
}
