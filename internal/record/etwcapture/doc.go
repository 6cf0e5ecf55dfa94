// Package etwcapture records a plan through Event Tracing for Windows. It is empty on other systems.
package etwcapture
