package dotnettest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"

	"leaktrace/internal/record"
	"leaktrace/internal/record/pipecapture"
	"leaktrace/internal/source/dotnet/diagipc"
)

// RecordMixed writes a .nettrace of n allocations and n GC handles, set and freed under 64 stacks.
// One handle in 1,001 leaks, in Load.Program.Hold.
func RecordMixed(ctx context.Context, dotnet, path string, n int) error {
	return recordLoad(ctx, dotnet, path, "mixed", n)
}

// RecordHeap writes a .nettrace with a snapshot of a linked list of n objects of type Load.Node.
func RecordHeap(ctx context.Context, dotnet, path string, n int) error {
	return recordLoad(ctx, dotnet, path, "heap", n)
}

func recordLoad(ctx context.Context, dotnet, path, mode string, n int) error {
	load, err := Build(dotnet, "bench/load")
	if err != nil {
		return err
	}
	address, err := diagipc.NewAddress()
	if err != nil {
		return err
	}
	defer diagipc.RemoveAddress(address)
	runtimes := make(chan *diagipc.Runtime, 1)
	port, err := diagipc.Listen(address, func(r *diagipc.Runtime) { runtimes <- r })
	if err != nil {
		return err
	}
	defer port.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := exec.CommandContext(ctx, dotnet, load.DLL, mode, strconv.Itoa(n))
	cmd.Env = append(os.Environ(), diagipc.PortVariable(address))
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err := <-exited:
		return fmt.Errorf("the load program did not start: %w", err)
	case runtime := <-runtimes:
		if err := saveSession(ctx, runtime, path, mode == "heap", output); err != nil {
			return err
		}
	}
	input.Close()
	return <-exited
}

// saveSession traces the suspended load program until it has printed its line.
func saveSession(ctx context.Context, runtime *diagipc.Runtime, path string, snapshot bool, output io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	allocations := record.Exact
	if snapshot {
		allocations = record.Sampled
	}
	session, err := pipecapture.StartSession(ctx, runtime, record.Plan{Allocations: allocations, AsksForSnapshots: true})
	if err != nil {
		return err
	}
	defer session.Close()
	saved := make(chan error, 1)
	go func() {
		_, err := io.Copy(file, session)
		saved <- errors.Join(err, session.Close(), file.Close())
	}()
	if err := runtime.Resume(ctx); err != nil {
		return err
	}
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		return fmt.Errorf("the load program did not finish: %w", err)
	}
	if snapshot {
		if _, err := pipecapture.TriggerSnapshot(ctx, runtime); err != nil {
			return err
		}
	}
	if err := session.Stop(ctx); err != nil {
		return err
	}
	return <-saved
}
