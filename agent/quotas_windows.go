package agent

import (
	"sync"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"

	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

var getGuiResources = windows.NewLazySystemDLL("user32.dll").NewProc("GetGuiResources")

// quotas is indexed as GetGuiResources' flags are.
var quotas = sync.OnceValue(func() []table.QuotaCount {
	kinds := []table.QuotaCount{{Resource: resource.GDI.Name, Quota: resource.GDI.Quota}, {Resource: resource.User.Name, Quota: resource.User.Quota}}
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, `SOFTWARE\Microsoft\Windows NT\CurrentVersion\Windows`, registry.QUERY_VALUE)
	if err != nil {
		return kinds
	}
	defer key.Close()
	for i, name := range []string{"GDIProcessHandleQuota", "USERProcessHandleQuota"} {
		if quota, _, err := key.GetIntegerValue(name); err == nil {
			kinds[i].Quota = int64(quota)
		}
	}
	return kinds
})

// quotaCounts gives nothing for a process in another logon session, where Windows answers 0.
func quotaCounts(owner table.Owner) (rows []table.QuotaCount) {
	if getGuiResources.Find() != nil {
		return nil
	}
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(owner.PID))
	if err != nil {
		return nil
	}
	defer func() { _ = windows.CloseHandle(process) }()
	for flag, row := range quotas() {
		if n, _, _ := getGuiResources.Call(uintptr(process), uintptr(flag)); n > 0 {
			row.Owner, row.Count = owner, int64(uint32(n))
			rows = append(rows, row)
		}
	}
	return rows
}
