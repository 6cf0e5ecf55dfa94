//go:build !linux

package agent

func descriptorLimit(int32) int64 { return 0 }
