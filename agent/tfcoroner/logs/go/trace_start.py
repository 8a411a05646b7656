"""Where a Go trace starts. These are pattern texts, for each reader to build into its own."""

# From 0.15 to 1.0, core logs a plugin's panic in capitals.
_ALWAYS = ("panic: ", "PANIC: ", "fatal error: ", "fatal: morestack", "unexpected fault address ")
_REMARKS = ("runtime: ", "runtime/cgo: ")

FIRST_WORDS = (*_ALWAYS, *_REMARKS, "SIG")
"""Every start begins with one of these."""

MAY_START = "|".join((*_ALWAYS, *_REMARKS, "SIG[A-Z]{2,8}: "))
"""Any first line that the Go runtime prints. For readers that must lose no trace."""

STARTS = "|".join(
    (
        *_ALWAYS,
        r"SIG[A-Z]{3,4}: [a-zA-Z/ -]+$",
        r"runtime: (?:out of memory|failed to create new OS thread|goroutine stack exceeds"
        r"|cannot allocate memory|VirtualAlloc of|program exceeds \d+-thread)",
        r"runtime/cgo: (?:pthread_create failed|out of memory)",
    )
)
"""Those that a process does not survive, and that other text does not look like. For readers that judge."""
