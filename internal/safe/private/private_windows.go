package private

import (
	"errors"
	"fmt"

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
