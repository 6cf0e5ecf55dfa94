// Package perftest is for the tests that record live on Linux.
package perftest
