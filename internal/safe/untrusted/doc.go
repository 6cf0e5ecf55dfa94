// Package untrusted opens the files that a recorded process names. leaktrace may run as root, and the process may be anyone's.
package untrusted
