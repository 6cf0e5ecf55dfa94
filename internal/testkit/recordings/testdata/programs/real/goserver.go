// Command goserver serves the current folder at the address that it is given.
package main

import (
	"log"
	"net/http"
	"os"
)

func main() { log.Fatal(http.ListenAndServe(os.Args[1], http.FileServer(http.Dir(".")))) }
