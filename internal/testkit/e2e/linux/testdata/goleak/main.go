// Command goleak keeps the files that it opens, or given any argument leaves them to the collector.
package main

import (
	"os"
	"runtime"
	"time"
)

var kept []*os.File

func load() {
	file, _ := os.Open("/dev/zero") /* leak */
	if len(os.Args) == 1 {
		kept = append(kept, file)
	}
}

func main() {
	for i := range 60 {
		if load(); i%10 == 9 {
			runtime.GC()
		}
		time.Sleep(10 * time.Millisecond)
	}
}
