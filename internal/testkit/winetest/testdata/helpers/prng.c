/* bcryptprimitives.dll, which Go programs need and Wine 8 lacks. It also brings
 * advapi32.dll, and so the stand-in, into each of them before main runs. */
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) { return RtlGenRandom(bytes, count); }
