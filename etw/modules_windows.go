package etw

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/windows"

	"leaktrace/event"
	"leaktrace/internal/source/windows/live"
	"leaktrace/internal/symbolize/image"
)

// maxModuleFiles bounds the cache on a machine that loads freshly made modules for days.
const maxModuleFiles = 1 << 14

// moduleFiles finds out from each module's file which PDB it needs, since a live event does not say.
type moduleFiles struct {
	volumes live.Volumes
	known   map[moduleKey]moduleIdentity
	session *Session
	// spent is the time that reading has taken since began.
	spent time.Duration
	began time.Time
}

type moduleKey struct {
	path      string
	size      uint64
	timeStamp uint32
}

type moduleIdentity struct {
	timeStamp, age     uint32
	pdb, guid, version string
}

func newModuleFiles(s *Session) *moduleFiles {
	return &moduleFiles{volumes: localVolumes(), known: map[moduleKey]moduleIdentity{}, session: s, began: time.Now()}
}

func localVolumes() live.Volumes {
	volumes := live.Volumes{}
	for letter := 'A'; letter <= 'Z'; letter++ {
		drive := string(letter) + ":"
		var target [windows.MAX_PATH]uint16
		if _, err := windows.QueryDosDevice(windows.StringToUTF16Ptr(drive), &target[0], uint32(len(target))); err != nil {
			continue
		}
		// A mapped or substituted drive has a path after the device's name.
		device := windows.UTF16ToString(target[:])
		if strings.Count(device, `\`) == 2 && strings.HasPrefix(device, `\Device\`) &&
			windows.GetDriveType(windows.StringToUTF16Ptr(drive+`\`)) != windows.DRIVE_REMOTE {
			volumes[device], volumes[`\??\`+drive] = drive, drive
		}
	}
	if root, err := windows.GetSystemWindowsDirectory(); err == nil {
		volumes[`\SystemRoot`], volumes[strings.TrimPrefix(root, filepath.VolumeName(root))] = root, root
	}
	return volumes
}

func (f *moduleFiles) identify(m *event.Module) {
	var local bool
	// No call site is in a driver.
	if m.Path, local = f.volumes.Local(m.Path); !local || m.Owner == 0 || m.Phase == event.End {
		return
	}
	key := moduleKey{m.Path, m.Size, m.TimeStamp}
	id, ok := f.known[key]
	if !ok && f.worthReading(uint32(m.Owner)) {
		if len(f.known) == maxModuleFiles {
			clear(f.known)
		}
		began := time.Now()
		id = readIdentity(key)
		f.known[key], f.spent = id, f.spent+time.Since(began)
	}
	if id.timeStamp != 0 {
		m.TimeStamp = id.timeStamp
	}
	m.PDBPath, m.PDBGUID, m.PDBAge = id.pdb, id.guid, id.age
	m.Version = id.version
}

// worthReading spares the decoding, behind which events pile up, a cold disk or a virus scanner: only the targets'
// modules are read, and where every process is one, for only a share of the time.
func (f *moduleFiles) worthReading(pid uint32) bool {
	const atFirst, share = 2 * time.Second, 10
	switch s := f.session; {
	case s.hurried.Load():
		return false
	case s.options.everything():
		return f.spent < atFirst+time.Since(f.began)/share
	case s.options.Name != "":
		// One that has exited cannot be asked its name.
		running, _ := process.PidExists(int32(pid))
		return !running || s.picks(pid)
	default:
		return s.picks(pid)
	}
}

// readIdentity returns nothing for a file that cannot be read, or was replaced after it was loaded.
func readIdentity(loaded moduleKey) (id moduleIdentity) {
	file, err := os.Open(loaded.path)
	if err != nil {
		return id
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return id
	}
	pe, err := image.Open(file, info.Size())
	if err != nil || pages(uint64(pe.Size)) != pages(loaded.size) || loaded.timeStamp != 0 && loaded.timeStamp != pe.TimeStamp {
		return id
	}
	id.timeStamp, id.version = pe.TimeStamp, pe.Version()
	if len(pe.PDBs) > 0 {
		pdb := pe.PDBs[0]
		id.pdb, id.guid, id.age = pdb.Path, pdb.ID.GUID.String(), pdb.ID.Age
	}
	return id
}

func pages(bytes uint64) uint64 { return (bytes + 4095) / 4096 }
