package recordings

import (
	"net"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"leaktrace/internal/testkit/dotnettest"
)

func (r *Recorder) recordOnLinux(c Case, work string) error {
	leaktrace, err := r.linuxExe()
	if err != nil {
		return err
	}
	command, err := c.buildForLinux(work)
	if err != nil {
		return err
	}
	port, err := FreePort()
	if err != nil {
		return err
	}
	env := append(dotnettest.Env(), "PORT="+port)
	stopLoops, err := c.overload()
	defer stopLoops()
	if err != nil {
		return err
	}
	target := append([]string{"--"}, command...)
	if c.Way == Attach {
		program := exec.Command(command[0], command[1:]...)
		program.Dir, program.Env = work, env
		if err := program.Start(); err != nil {
			return err
		}
		defer end(program)
		time.Sleep(c.headStart())
		target = []string{"--pid", strconv.Itoa(program.Process.Pid)}
	}
	recorder := exec.Command(leaktrace, append(c.recordFlags(), target...)...)
	recorder.Env = env
	if c.Run.Unprivileged {
		const nobody = 65534
		recorder.Env = append(recorder.Env, "HOME="+work, "XDG_CACHE_HOME=")
		recorder.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return c.runRecorder(recorder, work)
}

// FreePort returns a port on loopback that nothing listens at.
func FreePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}
