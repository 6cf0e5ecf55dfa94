package private

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Descriptor grants full access to the current user, SYSTEM and administrators, and inherits nothing.
// The user is named because an elevated process's files are owned by the Administrators group.
func Descriptor() (string, error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("D:P(A;OICI;FA;;;%s)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)", user.User.Sid), nil
}

func restrict(dir string) error {
	text, err := Descriptor()
	if err != nil {
		return err
	}
	descriptor, err := windows.SecurityDescriptorFromString(text)
	if err != nil {
		return err
	}
	acl, _, err := descriptor.DACL()
	if err != nil {
		return err
	}
	err = windows.SetNamedSecurityInfo(dir, windows.SE_FILE_OBJECT,
		windows.DACL_SECURITY_INFORMATION|windows.PROTECTED_DACL_SECURITY_INFORMATION, nil, nil, acl, nil)
	// FAT volumes have no access lists.
	if err != nil && !errors.Is(err, windows.ERROR_NOT_SUPPORTED) && !errors.Is(err, windows.ERROR_INVALID_FUNCTION) {
		return fmt.Errorf("making %s private: %w", dir, err)
	}
	return nil
}

// IsMine is true of a file that no ordinary user but this one owns. An elevated process's files belong to the administrators.
func IsMine(path string) bool { return strangerOf(path) == nil }

// isTrusted is true of this user, SYSTEM, the administrators and Windows' installer.
func isTrusted(sid *windows.SID) bool {
	const trustedInstaller = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"
	if sid.IsWellKnown(windows.WinLocalSystemSid) || sid.IsWellKnown(windows.WinBuiltinAdministratorsSid) || sid.String() == trustedInstaller {
		return true
	}
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	return err == nil && sid.Equals(user.User.Sid)
}

// strangerOf returns the owner of a file, unless that is trusted or the volume has no owners.
func strangerOf(path string) *windows.SID {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil || !isLocal(path) {
		return nil
	}
	owner, _, _ := descriptor.Owner()
	if owner == nil || owner.IsWellKnown(windows.WinWorldSid) || isTrusted(owner) {
		return nil
	}
	return owner
}

// CheckPlanted refuses a folder that another user made, since its owner can always give themselves access again.
func CheckPlanted(path string) error {
	if owner := strangerOf(path); owner != nil {
		return fmt.Errorf("%s belongs to another user (%s), who could read or replace what is written there", path, owner)
	}
	return nil
}

// CheckProtected refuses a file that a service runs or obeys, if an ordinary user could change it or put another beside it.
func CheckProtected(path string) error {
	for _, name := range []string{path, filepath.Dir(path)} {
		if writer := cmp.Or(strangerOf(name), writerOf(name)); writer != nil {
			return fmt.Errorf(`%s can be changed by %s, who is no administrator, so a service does not use it: move it under C:\Program Files`, name, writer)
		}
	}
	return nil
}

// writerOf returns an untrusted account or group that may change a file, if there is one.
func writerOf(path string) *windows.SID {
	const deleteChild = 0x40
	const changes = windows.FILE_WRITE_DATA | deleteChild | windows.DELETE | windows.WRITE_DAC | windows.WRITE_OWNER | windows.GENERIC_WRITE | windows.GENERIC_ALL
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return nil
	}
	list, _, _ := descriptor.DACL()
	if list == nil {
		everyone, _ := windows.CreateWellKnownSid(windows.WinWorldSid)
		return everyone
	}
	for i := range uint32(list.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE
		if windows.GetAce(list, i, &entry) != nil || entry.Header.AceType != windows.ACCESS_ALLOWED_ACE_TYPE || entry.Header.AceFlags&windows.INHERIT_ONLY_ACE != 0 {
			continue
		}
		if sid := (*windows.SID)(unsafe.Pointer(&entry.SidStart)); entry.Mask&changes != 0 && !isTrusted(sid) {
			return sid
		}
	}
	return nil
}

// isLocal is false for a file server's share, whose owners are the server's accounts.
func isLocal(path string) bool {
	path, _ = filepath.Abs(path)
	return windows.GetDriveType(windows.StringToUTF16Ptr(filepath.VolumeName(path)+`\`)) != windows.DRIVE_REMOTE
}

func isForeign(string) bool { return false }

// HandOver has nothing to do: an elevated process is the same user's, and Descriptor names that user.
func HandOver(string) error { return nil }
