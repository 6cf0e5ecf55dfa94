// Package helper runs a second copy of this executable, which cleans up after the first however that ends.
package helper

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// jobVariable holds a job's name and its argument.
	jobVariable = "LEAKTRACE_HELPER_JOB"
	// executableVariable names the helper to a shell, which starts it again if it is killed along with the agent.
	executableVariable = "LEAKTRACE_HELPER"
)

// Job is a helper's work. It may read one line from agent, which ends when the agent has gone.
type Job struct {
	Name string
	Do   func(argument string, agent io.Reader)
	// Awaited has Start return only once the helper is running.
	Awaited bool
}

var mayCopySelf atomic.Bool

// Allow lets Start run a copy of this executable. In that copy it does one of the jobs and exits.
func Allow(jobs ...Job) {
	name, argument, _ := strings.Cut(os.Getenv(jobVariable), " ")
	for _, job := range jobs {
		if job.Name != name {
			continue
		}
		if job.Awaited {
			fmt.Println()
		}
		job.Do(argument, os.Stdin)
		os.Exit(0)
	}
	mayCopySelf.Store(true)
}

// Outlasts is true if a helper is a process. Otherwise it is a goroutine, and ends with this process.
func Outlasts() bool { return mayCopySelf.Load() }

// Helper is a running job.
type Helper struct {
	// Input is what the job reads.
	Input io.WriteCloser
	// Wait returns when the job has ended.
	Wait func()
}

// Start starts a job that Allow was given.
func Start(job Job, argument string) (*Helper, error) {
	if !Outlasts() {
		var running sync.WaitGroup
		output, input := io.Pipe()
		running.Go(func() { job.Do(argument, output) })
		return &Helper{input, running.Wait}, nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := underShell(self)
	cmd.Env = append(os.Environ(), jobVariable+"="+job.Name+" "+argument, executableVariable+"="+self)
	input, err := cmd.StdinPipe()
	var output io.Reader
	if err == nil && job.Awaited {
		output, err = cmd.StdoutPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err == nil && job.Awaited {
		_, _ = output.Read(make([]byte, 1)) // a recording goes on without a helper that could not start
	}
	return &Helper{input, func() { _ = cmd.Wait() }}, err
}
