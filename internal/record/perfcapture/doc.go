// Package perfcapture records programs of any kind on Linux, and merges in the events of those that run .NET.
package perfcapture
