#!/usr/bin/env bash
# Healthy: runs the real program that its argument names, in the current folder. A server listens on loopback at PORT.
# Each gets a rising number of clients, whose connections are still open when it is stopped.
set -eu

for i in $(seq 60); do echo "int f$i(void) { return 1; }" >"f$i.c"; done

await_server() {
  until (: <"/dev/tcp/127.0.0.1/$PORT") 2>/dev/null; do
    kill -0 $!
    sleep 0.1
  done
}

load_web_server() {
  await_server
  echo 'request = function() return wrk.format("GET", "/f" .. math.random(60) .. ".c", math.random(20) == 1 and {Connection = "close"} or {}) end' >load.lua
  for clients in 10 40 80; do wrk -t1 "-c$clients" -d1 -s load.lua "http://127.0.0.1:$PORT/"; done
  kill $!
  wait
}

case $1 in
nginx)
  echo "daemon off; user $(id -un) $(id -gn); worker_processes 2; pid pid; error_log stderr; events {}
    http { access_log off; open_file_cache max=40; server { listen 127.0.0.1:$PORT; root $PWD; } }" >nginx.conf
  nginx -e stderr -p "$PWD" -c nginx.conf &
  load_web_server
  ;;
python)
  python3 -m http.server -b 127.0.0.1 "$PORT" 2>/dev/null &
  load_web_server
  ;;
node)
  node -e "require('http').createServer((q, r) => require('stream').pipeline(require('fs').createReadStream('.' + q.url), r, () => {}))
    .listen($PORT, '127.0.0.1')" &
  load_web_server
  ;;
go-server)
  "$2" "127.0.0.1:$PORT" &
  load_web_server
  ;;
redis)
  redis-server --bind 127.0.0.1 --port "$PORT" &
  await_server
  for clients in "50 -k 1" "20 -k 0" "200 -k 1"; do
    # shellcheck disable=SC2086 # it holds several arguments
    redis-benchmark -h 127.0.0.1 -p "$PORT" -q -n 4000 -t set -c $clients
    redis-cli -p "$PORT" bgsave
  done
  kill $!
  wait
  ;;
postgres)
  bin=$(dirname "$(realpath "$(command -v pg_ctl)")")
  unprivileged=(setpriv --reuid=65534 --regid=65534 --clear-groups)
  "${unprivileged[@]}" "$bin/initdb" --no-sync -U bench data
  "${unprivileged[@]}" "$bin/postgres" -D data -h 127.0.0.1 -p "$PORT" -k "" -F &
  await_server
  export PGHOST=127.0.0.1 PGPORT=$PORT PGUSER=bench PGDATABASE=postgres
  until "$bin/pg_isready"; do sleep 0.1; done
  "$bin/pgbench" -i -q
  "$bin/pgbench" -c 4 -T 2
  "$bin/pgbench" -c 2 -T 2 --connect
  kill $!
  wait
  ;;
git)
  git init -q
  for file in *.c; do
    git add "$file"
    git -c user.name=a -c user.email=a@example.com commit -qm "$file"
  done
  git gc -q
  git clone -q --no-local . copy
  git fsck
  ;;
make)
  # The linker keeps every input open until it exits.
  # shellcheck disable=SC2016 # make expands these
  printf 'all: $(patsubst %%.c,%%.o,$(wildcard *.c))\n\tgcc -shared -o all.so $^\n' >Makefile
  make -s -j8 CFLAGS=-fPIC
  ;;
go-build)
  echo 'package main; import "fmt"; func main() { fmt.Println() }' >hello.go
  GOCACHE=$PWD/cache CGO_ENABLED=0 go build hello.go
  ;;
chromium)
  echo '<script>for (let i = 0; i < 2000; i++) document.write("<p>" + i)</script>' >page.html
  flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync)
  [ "$(id -u)" != 0 ] || flags+=(--no-sandbox)
  chromium "${flags[@]}" --host-resolver-rules="MAP * ~NOTFOUND" --user-data-dir="$PWD/profile" --screenshot=page.png "file://$PWD/page.html"
  ;;
esac
