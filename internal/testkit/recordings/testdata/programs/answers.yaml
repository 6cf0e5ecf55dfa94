# Every program of the corpus, with its true answer. The answers are model-labelled, and each bug was confirmed by a count
# taken without leaktrace. programs.go explains the keys.

- source: dotnet/tiered.cs
  systems: [linux, wine]
  thing: pinned GC handles and their arrays
  fix: Free the handle when the block is rendered.
  bug: {verdicts: [leak]}

- source: dotnet/starved-timers.cs
  systems: [linux, wine]
  thing: periodic timers, and the pool threads that they block
  fix: Dispose the lease, and so its timer, when the import ends.
  bug: {verdicts: [leak]}

- source: dotnet/slow-timers.cs
  systems: [linux, wine]
  thing: one-minute timers kept in a list
  fix: Dispose the watchdog and take it off the list when the request ends.
  bug: {verdicts: [leak]}

- source: dotnet/http-client.cs
  systems: [linux, wine]
  thing: HttpClients and their connections
  fix: Share one HttpClient between calls.
  bug: {verdicts: [leak, undisposed]}

- source: dotnet/http-response.cs
  systems: [linux, wine]
  thing: connections held by unread responses
  fix: Dispose the response, which returns its connection to the pool.
  bug: {verdicts: [leak, undisposed]}

- source: dotnet/socket.cs
  systems: [linux, wine]
  thing: TCP sockets
  fix: Dispose the TcpClient after the check.
  bug: {verdicts: [leak, undisposed]}

- source: dotnet/process-pipes.cs
  systems: [linux, wine]
  thing: the output pipes of child processes
  fix: Dispose the Process and both of its readers.
  bug: {verdicts: [leak, undisposed]}

- source: dotnet/file-kept.cs
  systems: [linux, wine]
  thing: open FileStreams in a dictionary
  fix: Remove and dispose the stream when the upload finishes.
  bug: {verdicts: [leak]}

- source: dotnet/watcher.cs
  systems: [linux, wine]
  thing: FileSystemWatchers and their inotify descriptors
  fix: Dispose the watcher when the job ends.
  bug: {verdicts: [leak, undisposed]}

- source: dotnet/request-thread.cs
  systems: [linux, wine]
  thing: threads that wait on an empty queue
  fix: Call CompleteAdding after the last row, so that the thread ends.
  bug: {verdicts: [leak]}

- source: dotnet/subscription.cs
  systems: [linux, wine]
  thing: baskets subscribed to a singleton's event
  fix: Unsubscribe when the basket is done.
  bug: {verdicts: [leak]}

- source: dotnet/linked-token.cs
  systems: [linux, wine]
  thing: linked token sources registered on the lifetime token
  fix: Dispose the linked source when the message is handled.
  bug: {verdicts: [leak, undisposed]}

- source: dotnet/unbounded-cache.cs
  systems: [linux, wine]
  thing: quotes in a static dictionary
  fix: Remove the entry when its request ends.
  bug: {verdicts: [leak]}

- source: dotnet/assemblies.cs
  systems: [linux, wine]
  thing: generated assemblies
  fix: Build the serializer once and reuse it.
  bug: {verdicts: [leak]}

- source: dotnet/blocked-finalizer.cs
  systems: [linux, wine]
  thing: previews and their native memory, queued behind a blocked finalizer
  fix: Do not wait in the finalizer of DeviceLink.
  bug: {verdicts: [leak]}

- source: dotnet/number-cache.cs
  systems: [linux, wine]
  thing: "nothing: the runtime's cache of small numbers' text is bounded"
  runs: [{name: healthy, args: [fixed]}]

- source: dotnet/warm-then-flat.cs
  systems: [linux, wine]
  thing: "nothing: 24 threads, timers and files are made once at start-up"
  runs: [{name: healthy, args: [fixed]}]

- source: dotnet/filling-cache.cs
  systems: [linux, wine]
  thing: "nothing: the cache closes its oldest file once it holds 400"
  runs: [{name: healthy, args: [fixed]}]

- source: hosted/root-transient.cs
  systems: [linux, wine]
  thing: disposable transients kept by the root service provider
  fix: Resolve the renderer from a scope, and dispose the scope.
  bug: {verdicts: [leak]}

- source: hosted/meter-per-call.cs
  systems: [linux, wine]
  thing: Meters and their instruments, in the runtime's list of all meters
  fix: Make the Meter once, or get it from IMeterFactory.
  bug: {verdicts: [leak]}

- source: hosted/delay-forever.cs
  systems: [linux, wine]
  thing: endless Task.Delay promises registered on the stopping token
  fix: Use task.WaitAsync(token), or cancel the delay when the work wins.
  bug: {verdicts: [leak]}

- source: hosted/native-frames.cs
  systems: [linux, wine]
  thing: native buffers from Marshal.AllocHGlobal, on the path that throws
  fix: Free the buffer in a finally block.
  bug: {verdicts: [leak]}

- source: hosted/registered-wait.cs
  systems: [linux, wine]
  thing: registered waits, their state, and a wait thread for every 63
  fix: Keep the RegisteredWaitHandle, and Unregister it when the export ends.
  bug: {verdicts: [leak]}

- source: hosted/rule-unload.cs
  systems: [linux, wine]
  thing: collectible load contexts, pinned by the type cache of shared JsonSerializerOptions
  fix: "Do not give the plug-in's types to long-lived options: pass plain data across."
  bug: {verdicts: [leak]}

- source: hosted/client-cert.cs
  systems: [linux, wine]
  thing: X509Certificate2 objects and their native certificates
  fix: Dispose the certificate after the check.
  bug: {verdicts: [leak, undisposed]}

- source: hosted/bag-cycle.cs
  systems: [linux, wine]
  thing: validations kept by the thread-local slots of their own ConcurrentBag
  fix: Clear the bag when done, or use a ConcurrentQueue.
  bug: {verdicts: [leak]}

- source: hosted/retry-recursion.cs
  systems: [linux, wine]
  thing: async frames of failed attempts, with their disposed sockets
  fix: Retry in a loop.
  bug: {verdicts: [leak]}

- source: hosted/cached-misses.cs
  systems: [linux, wine]
  thing: MemoryCache entries with no expiry, among healthy ones
  fix: Give the entry for a miss an expiry too, or give the cache a SizeLimit.
  bug: {verdicts: [leak]}

- source: hosted/holders.cs
  systems: [linux, wine]
  thing: objects that one of the usual holders keeps, another in each run
  fix: Undo what the line does when the job ends, or do it once for all jobs.
  runs:
    - {name: event, bugs: [{verdicts: [leak], at: [RateChanged += Reprice]}]}
    - {name: logger, bugs: [{verdicts: [leak], at: ['CreateLogger($"Tenant']}]}
    - {name: activity, bugs: [{verdicts: [leak], at: ['new Activity("step")']}]}
    - {name: change-token, bugs: [{verdicts: [leak], at: [ChangeToken.OnChange]}]}
    - {name: json-options, bugs: [{verdicts: [leak], at: [new JsonSerializerOptions, Uses.AddOrUpdate]}]}
    - {name: thread-static, bugs: [{verdicts: [leak], at: [pages.Add]}]}
    - {name: never-ends, bugs: [{verdicts: [leak], at: [await reply, _ = AwaitReplyAsync]}]}
    - {name: two-in-one-list, bugs: [{verdicts: [leak], at: [new Upload()]}, {verdicts: [leak], at: [new Download()]}]}
    - {name: two-writers, bugs: [{verdicts: [leak], at: [open.Add(-job]}]}
    - {name: healthy}

- source: hosted/expiring-sessions.cs
  systems: [linux, wine]
  thing: "nothing: sessions expire after four seconds, and the cache has a limit"
  runs: [{name: healthy, args: [fixed]}]

- source: hosted/recent-requests.cs
  systems: [linux, wine]
  thing: "nothing: the history stops at 300 entries, and the limiter at 150 buckets"
  runs: [{name: healthy, args: [fixed]}]

- source: windows/waits.cs
  systems: [wine]
  thing: events and registry keys
  fix: Dispose the ManualResetEvent and the RegistryKey, and close the raw event.
  runs:
    - name: bug
      bugs: [{verdicts: [undisposed], at: [new ManualResetEvent]}, {verdicts: [undisposed], at: [OpenSubKey]}]
    - name: kept
      bugs: [{verdicts: [leak], at: [new ManualResetEvent]}, {verdicts: [leak], at: [OpenSubKey]}]
    - name: raw
      bugs: [{verdicts: [leak], at: [handle = CreateEventW]}]
    - name: fixed

- source: windows/forms.cs
  systems: [wine]
  thing: pens, fonts, bitmaps, HBITMAPs and hidden forms
  fix: Dispose the first three, delete the HBITMAP, and close the form in place of hiding it.
  runs:
    - name: bug
      bugs:
        - {verdicts: [undisposed], at: [new Pen]}
        - {verdicts: [undisposed], at: [new Font]}
        - {verdicts: [undisposed], at: ["new Bitmap(32"]}
        - {verdicts: [leak], at: [GetHbitmap]}
        - {verdicts: [leak], at: [new Details, details.Show, ThemeChanged +=]}
    - name: fixed

- source: windows/web.cs
  systems: [linux, wine]
  thing: FileStreams that a request handler keeps in a list
  fix: Dispose the stream when the request ends.
  bug: {verdicts: [leak]}

- source: windows/wpf.cs
  systems: [wine]
  thing: FileStreams that a window keeps in a list
  fix: Dispose the stream after the update.
  bug: {verdicts: [leak]}

- source: windows/finished-threads.cs
  systems: [wine]
  thing: the runtime's handles of threads that have ended, and are kept in a list
  fix: Keep what is needed of a job, and not its Thread.
  bug: {verdicts: [leak]}

- source: linux/go-retry-body.go
  thing: connections held by the unread responses of retried requests
  fix: Close the response before the retry (openai-go v2.2.0).
  runs:
    - name: bug
      build: go mod init example && go get github.com/openai/openai-go/v2@v2.1.1 && go build -mod=mod -o $OUT $SOURCE
      bugs: [{verdicts: [leak], library: net/http}]
    - name: fixed
      build: go mod init example && go get github.com/openai/openai-go/v2@v2.2.0 && go build -mod=mod -o $OUT $SOURCE

- source: linux/go-new-transport.go
  thing: idle connections, one for each http.Transport
  fix: Share one Transport.
  bug: {verdicts: [leak], library: net/http, peer: true}

- source: linux/go-watcher-retry.go
  thing: inotify instances
  fix: Close the watcher when Add fails.
  build: go mod init example && go get github.com/fsnotify/fsnotify@v1.9.0 && go build -mod=mod -o $OUT $SOURCE
  bug: {verdicts: [leak]}

- source: linux/c-curl-shutdown.c
  thing: TLS connections that never finish shutting down
  fix: Use libcurl 8.22.0.
  runs:
    - name: bug
      build: curl=$(curl-config-8.21 --prefix) && gcc -O2 -g -o $OUT $SOURCE -I$curl/include -L$curl/lib -Wl,-rpath,$curl/lib -lcurl -lssl -lcrypto
      bugs: [{verdicts: [leak], peer: true}]
    - name: fixed
      build: curl=$(curl-config-8.22 --prefix) && gcc -O2 -g -o $OUT $SOURCE -I$curl/include -L$curl/lib -Wl,-rpath,$curl/lib -lcurl -lssl -lcrypto

- source: linux/c-unjoined-threads.c
  thing: the stacks of threads that ended and were never joined
  fix: Detach or join each thread.
  bug: {verdicts: [leak]}

- source: linux/py-mkstemp.py
  thing: descriptors of deleted temporary files
  fix: Close the descriptor that mkstemp returns.
  bug: {verdicts: [leak], type: File}

- source: linux/py-asyncio-writer.py
  thing: accepted sockets, left to the cycle collector
  fix: Close the writer when the handler ends.
  bug: {verdicts: [undisposed, leak], type: Socket}

- source: linux/node-pipe-abort.js
  thing: files of abandoned downloads
  fix: Use stream.pipeline in place of pipe.
  bug: {verdicts: [leak], type: File}

- source: linux/JavaFilesList.java
  thing: open folders, two descriptors for each call
  fix: Close the stream of Files.list.
  bug: {verdicts: [leak], type: File}

- source: linux/JavaExecutor.java
  thing: pool threads
  fix: Shut the pool down in close().
  bug: {verdicts: [leak], type: Thread}

- source: linux/four-calls.c
  thing: a file, a stream, a socket and a folder in each round
  fix: Close each of them.
  runs:
    - name: musl
      build: musl-gcc -O2 -g -o $OUT $SOURCE
      bugs: &four-calls
        - {verdicts: [leak], at: [void leak_open], count: 100}
        - {verdicts: [leak], at: [void leak_fopen], count: 100}
        - {verdicts: [leak], at: [void leak_socket], count: 100}
        - {verdicts: [leak], at: [void leak_folder], count: 100}
    - name: split-dwarf
      build: gcc -O2 -g -gsplit-dwarf -o $OUT $SOURCE
      bugs: *four-calls
    - name: debuglink
      build: gcc -O2 -g -o $OUT $SOURCE && objcopy --only-keep-debug $OUT $OUT.debug && objcopy --strip-all --add-gnu-debuglink=$OUT.debug $OUT
      bugs: *four-calls

- source: endings/tail.c
  thing: a descriptor in each turn, before a few proper opens at the exit
  build: &lightly-optimised gcc -O1 -g -pthread -o $OUT $SOURCE
  runs:
    - {name: bug, args: [200, 50], bugs: [{verdicts: [leak], at: [int serve], count: 200}]}
    - {name: fixed, args: [0, 50], ways: [launch]}

- source: endings/job.py
  thing: the descriptor of each job's temporary file, before the folder is cleaned up
  runs: [{name: bug, args: [], bugs: [{verdicts: [leak], type: File, count: 200}]}]

- source: endings/test_suite.py
  thing: a descriptor for each request of one test in five
  runs: [{name: bug, args: [], bugs: [{verdicts: [leak, unclear], type: File, count: 300}]}]

- source: endings/rare.c
  thing: descriptors on an error path that 3 of 200 calls take
  build: *lightly-optimised
  runs: [{name: bug, args: [], ways: [launch], bugs: [{verdicts: [leak, unclear], count: 3}]}]

- source: endings/phases.c
  thing: a descriptor in each turn, which an exec may close
  build: *lightly-optimised
  runs:
    - {name: bug, args: [0, 200], bugs: &serve [{verdicts: [leak], at: [int serve], count: 200}]}
    - {name: exec, args: [0, 200, exec], bugs: *serve}
    - {name: fixed, args: [0, 200, fixed]}

- source: endings/worst.c
  thing: descriptors beside a large pool, before an exec, in a daemon, in a tight loop, and at the limit
  build: *lightly-optimised
  runs:
    - {name: wide, args: [wide, 200], ways: [launch], bugs: &leak [{verdicts: [leak], at: [int leak], count: 200}]}
    - {name: cloexec, args: [cloexec], bugs: [{verdicts: [leak], at: [int leak], count: 100}]}
    - {name: daemon, args: [daemon, 200, 20], ways: [launch], bugs: *leak}
    - name: unprivileged
      args: [steady, 3000, 0]
      ways: [launch]
      unprivileged: true
      bugs: [{verdicts: [leak, unclear], type: File, or-no-verdict: true}]
    - {name: at-limit, args: [emfile, 600, 0], ways: [attach], bugs: [{verdicts: [leak, unclear], type: File, or-no-verdict: true}]}
    - {name: fixed, args: [healthy, 200, 20]}

- source: endings/Big.cs
  thing: "nothing: a large heap is loaded once"
  runs:
    - {name: 8-million, args: [8, 12], ways: [launch], alone: true}
    - {name: 20-million, args: [20, 10], ways: [launch], alone: true}

- source: endings/Grow.cs
  thing: "nothing: one job needs most of the memory that the limit leaves"
  runs: [{name: limited, args: [6, 10], under: [prlimit, --data=716800000], ways: [launch], alone: true}]

- source: real/shell.ps1
  systems: [wine]
  thing: "nothing: PowerShell at work"
  runs: [{name: healthy, args: []}]

- source: real/serve.sh
  thing: "nothing: real programs at work"
  runs:
    - {name: nginx, ways: [launch], alone: true}
    - {name: python, ways: [launch], alone: true}
    - {name: node, ways: [launch], alone: true}
    - {name: redis, ways: [launch], alone: true}
    - {name: postgres, ways: [launch], alone: true}
    - {name: git, ways: [launch], alone: true}
    - {name: make, ways: [launch], alone: true}
    - {name: go-build, ways: [launch], alone: true}
    - {name: chromium, ways: [launch], alone: true}
    - name: go-server
      build: go build -ldflags=-s -o $OUT $PROGRAMS/real/goserver.go
      args: [go-server, $OUT]
      ways: [launch]
      alone: true

- source: real/build.csproj
  thing: "nothing: the .NET SDK builds a project"
  build: echo 'System.Console.WriteLine();' >Program.cs
  runs: [{name: healthy, args: [], ways: [attach], alone: true}]
