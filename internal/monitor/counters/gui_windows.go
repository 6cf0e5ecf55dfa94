package counters

import (
	"iter"
	"sync"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"

	"leaktrace/internal/resource"
)

var getGuiResources = windows.NewLazySystemDLL("user32.dll").NewProc("GetGuiResources")

// GUI yields a process's GDI and USER counts. It yields none for one in another logon session, where Windows answers 0.
func GUI(pid int32) iter.Seq2[Counter, int64] {
	return func(yield func(Counter, int64) bool) {
		if getGuiResources.Find() != nil {
			return
		}
		process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
		if err != nil {
			return
		}
		defer func() { _ = windows.CloseHandle(process) }()
		for flag, c := range []Counter{GDI, User} {
			if n, _, _ := getGuiResources.Call(uintptr(process), uintptr(flag)); uint32(n) > 0 && !yield(c, int64(uint32(n))) {
				return
			}
		}
	}
}

// Quota is how many GDI or USER objects a process may have on this machine, and 0 for any other counter.
func Quota(c Counter) int64 { return quotas()[c] }

var quotas = sync.OnceValue(func() map[Counter]int64 {
	quotas := map[Counter]int64{GDI: resource.GDI.Quota, User: resource.User.Quota}
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, `SOFTWARE\Microsoft\Windows NT\CurrentVersion\Windows`, registry.QUERY_VALUE)
	if err != nil {
		return quotas
	}
	defer key.Close()
	for c, name := range map[Counter]string{GDI: "GDIProcessHandleQuota", User: "USERProcessHandleQuota"} {
		if quota, _, err := key.GetIntegerValue(name); err == nil {
			quotas[c] = int64(quota)
		}
	}
	return quotas
})
