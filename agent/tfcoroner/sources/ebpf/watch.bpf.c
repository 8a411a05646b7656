/* Copies what Terraform processes write to pipes and terminals, and names who signals them.
 * source.py mirrors the records and the constants. */

#include "kernel.h"

#define MAX_PROCESSES 8192
#define OUTPUT_RING_BYTES (512 << 10)
#define SIGNAL_RING_BYTES (32 << 10)
#define KEPT_FOR_LAST_RECORDS (16 << 10)
#define CHUNK_BYTES (8 << 10)
#define LOG_HEAD_BYTES 384
#define WAKE_BYTES (OUTPUT_RING_BYTES / 8)
#define PROBE_FD 0x7fffffff

/* COPY_STDOUT and COPY_STDERR equal their descriptors. */
enum { COPY_STDOUT = 1, COPY_STDERR = 2, PROBED = 4 };

struct process {
    u64 lost[2];
    u64 queued;      /* An upper bound of its bytes in the ring, */
    u64 queued_upto; /* until the reader passes this position. */
    u64 signalled_once, signalled_twice;
};

struct output {
    u64 time;
    u64 lost_before;
    u32 pid;
    u32 fd;
};

struct chunk {
    struct output head;
    u8 data[CHUNK_BYTES];
};

struct signal {
    u64 time;
    u32 pid;
    int number;
    int code;
    u32 sender_pid;
    u32 sender_uid;
    char sender_comm[16];
    u32 unused;
};

struct totals {
    u64 dropped;
};

/* The daemon writes `watched`, so the counts live apart, where it cannot overwrite them. */
TABLE(watched, BPF_MAP_TYPE_HASH, u32, MAX_PROCESSES);
TABLE(processes, BPF_MAP_TYPE_HASH, struct process, MAX_PROCESSES);
TABLE(scratch, BPF_MAP_TYPE_PERCPU_ARRAY, struct chunk, 1);
TABLE(totals, BPF_MAP_TYPE_ARRAY, struct totals, 1);
RING(outputs, OUTPUT_RING_BYTES);
RING(signals, SIGNAL_RING_BYTES);

/* The kernel offers its tracing helpers only to programs that declare this. */
char licence[] SEC("license") = "GPL";

INLINE void *only_entry(void *map)
{
    u32 zero = 0;
    return map_lookup(map, &zero);
}

INLINE void count_drop(void)
{
    struct totals *total = only_entry(&totals);
    if (total)
        __sync_fetch_and_add(&total->dropped, 1);
}

INLINE struct process *process_of(u32 pid)
{
    struct process *process = map_lookup(&processes, &pid);
    if (process)
        return process;
    struct process fresh = {};
    map_update(&processes, &pid, &fresh, BPF_NOEXIST);
    process = map_lookup(&processes, &pid);
    if (!process)
        count_drop();
    return process;
}

INLINE int starts_with(const char *text, const char *prefix, int length)
{
#pragma unroll
    for (int i = 0; i < length; i++)
        if (text[i] != prefix[i])
            return 0;
    return 1;
}
#define STARTS_WITH(text, prefix) starts_with((const char *)(text), prefix, sizeof prefix - 1)

/* Unmarks a process, reports what it lost at the very end, and wakes the reader for what waits. */
INLINE void finish(u32 pid)
{
    /* Several threads can get here, and the one that deletes the mark goes on. */
    if (!map_lookup(&watched, &pid) || map_delete(&watched, &pid))
        return;
    struct process *process = map_lookup(&processes, &pid);
    if (!process)
        return;
#pragma unroll
    for (u32 fd = 1; fd <= 2; fd++) {
        struct output last = {monotonic_ns(), process->lost[fd - 1], pid, fd};
        if (ring_output(&outputs, &last, sizeof last, fd == 2 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
            count_drop();
    }
    map_delete(&processes, &pid);
}

SEC("tp_btf/sched_process_exec")
int on_exec(u64 *arguments)
{
    u32 pid = current_pid_tgid() >> 32;
    char comm[16];
    finish(pid);
    current_comm(comm, sizeof comm);
    if (!STARTS_WITH(comm, "terraform") && !STARTS_WITH(comm, "tofu") && !STARTS_WITH(comm, "opentofu"))
        return 0;
    /* A provider's standard output carries only its handshake. */
    u32 copy = STARTS_WITH(comm, "terraform-provi") ? COPY_STDERR : COPY_STDOUT | COPY_STDERR;
    if (map_update(&watched, &pid, &copy, BPF_ANY))
        count_drop();
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    if (task->signal->live.counter == 0)
        finish(task->tgid);
    return 0;
}

/* The daemon can adopt a process just as it ends. Whoever gets that pid next must not be copied. */
SEC("tp_btf/sched_process_fork")
int on_fork(u64 *arguments)
{
    finish(((struct task_struct *)arguments[1])->pid);
    return 0;
}

INLINE int can_be_fatal(int number)
{
    /* From SIGCHLD to SIGURG they stop, continue or are ignored. Go keeps SIGPROF to itself. */
    return number >= 1 && number <= 64 && (number < SIGCHLD || number > SIGURG) && number != SIGPROF &&
           number != SIGWINCH;
}

SEC("tp_btf/signal_generate")
int on_signal(u64 *arguments)
{
    int number = arguments[0], result = arguments[4];
    if (!can_be_fatal(number) || (result != TRACE_SIGNAL_DELIVERED && result != TRACE_SIGNAL_LOSE_INFO))
        return 0;
    u32 pid = ((struct task_struct *)arguments[2])->tgid;
    if (!map_lookup(&watched, &pid))
        return 0;
    struct process *process = process_of(pid);
    u64 bit = 1ULL << (number - 1);
    /* Two of a kind at most, so that a loop of kills cannot fill the ring. */
    if (!process || process->signalled_twice & bit)
        return 0;
    process->signalled_twice |= process->signalled_once & bit;
    process->signalled_once |= bit;

    /* Read as a plain number, since it may be one of two constants and not a pointer. */
    struct kernel_siginfo *info = (void *)READ(arguments[1]);
    struct signal signal = {
        .time = monotonic_ns(),
        .pid = pid,
        .number = number,
        .code = (u64)info == SEND_SIG_NOINFO ? SI_USER : (u64)info == SEND_SIG_PRIV ? SI_KERNEL : READ(info->si_code),
        .sender_pid = current_pid_tgid() >> 32,
        .sender_uid = current_uid_gid(),
    };
    struct task_struct *sender = current_task();
    struct task_struct *leader = READ(sender->group_leader);
    read_kernel(signal.sender_comm, sizeof signal.sender_comm, &leader->comm);
    if (ring_output(&signals, &signal, sizeof signal, 0))
        count_drop();
    return 0;
}

INLINE int is_stream(u32 fd)
{
    struct task_struct *task = current_task();
    struct files_struct *files = READ(task->files);
    struct fdtable *table = READ(files->fdt);
    struct file **open_files = READ(table->fd);
    struct file *file = READ(open_files[fd]);
    struct inode *inode = READ(file->f_inode);
    u32 type = READ(inode->i_mode) & S_IFMT;
    return type == S_IFIFO || type == S_IFSOCK || (type == S_IFCHR && READ(inode->i_rdev) >> 20 != MEM_MAJOR);
}

/* A provider writes each JSON log line in one call, HTTP bodies included. Only "Received request",
 * "Received downstream response" and "Served request" matter, and the message comes early in the line. */
GLOBAL int is_provider_chatter(u64 from, u64 size)
{
    struct chunk *chunk = only_entry(&scratch);
    char comm[16];
    current_comm(comm, sizeof comm);
    if (!chunk || size < 8 || !STARTS_WITH(comm, "terraform-provi"))
        return 0;
    if (size > LOG_HEAD_BYTES)
        size = LOG_HEAD_BYTES;
    PIN(size);
    u8 *head = chunk->data;
    if (read_user(head, size, (void *)from) || !STARTS_WITH(head, "{\"@"))
        return 0;
    u64 window = 0, at = 0;
    while (window != 0x7373616765223a22 /* ssage":" */) {
        PIN(at);
        if (at >= LOG_HEAD_BYTES)
            return 1;
        window = window << 8 | head[at++];
    }
    if (at >= size)
        return 1;
    u8 *message = head + at;
    return !STARTS_WITH(message, "Received req") && !STARTS_WITH(message, "Received down") &&
           !STARTS_WITH(message, "Served req");
}

/* A process may hold three times what it leaves free, so a flood always leaves room for the others. */
INLINE int has_room(struct process *process, u64 size)
{
    u64 used = ring_query(&outputs, BPF_RB_AVAIL_DATA);
    u64 taken = used + size + KEPT_FOR_LAST_RECORDS;
    if (ring_query(&outputs, BPF_RB_CONS_POS) >= process->queued_upto)
        process->queued = 0;
    else if (process->queued > used)
        process->queued = used;
    return taken <= OUTPUT_RING_BYTES && process->queued + size <= 3 * (OUTPUT_RING_BYTES - taken);
}

/* The daemon reads whenever it samples its runs, so it is woken only to keep the ring from filling. */
INLINE u64 wake_flag(u64 size)
{
    u64 used = ring_query(&outputs, BPF_RB_AVAIL_DATA);
    return used / WAKE_BYTES == (used + size) / WAKE_BYTES ? BPF_RB_NO_WAKEUP : BPF_RB_FORCE_WAKEUP;
}

GLOBAL int copy_chunk(u32 pid, u32 fd, u64 from, u64 size)
{
    struct chunk *chunk = only_entry(&scratch);
    struct process *process = map_lookup(&processes, &pid);
    PIN(size);
    if (!chunk || !process || size > CHUNK_BYTES)
        return 0;
    /* The ring adds 8 bytes to a record, and rounds it up to a multiple of 8. */
    u64 footprint = (sizeof chunk->head + size + 15) & ~7ULL;
    if (!has_room(process, footprint) || read_user(chunk->data, size, (void *)from))
        return 0;
    u64 *lost = fd == 1 ? &process->lost[0] : &process->lost[1];
    chunk->head = (struct output){monotonic_ns(), *lost, pid, fd};
    if (ring_output(&outputs, chunk, sizeof chunk->head + size, wake_flag(footprint)))
        return 0;
    __sync_fetch_and_add(lost, -chunk->head.lost_before);
    process->queued += footprint;
    process->queued_upto = ring_query(&outputs, BPF_RB_PROD_POS);
    return 1;
}

/* Runs after every write(2) on the machine, so the cheapest tests come first. */
INLINE int after_write(u32 fd, const u64 *buffer_argument, long left)
{
    if (fd != 1 && fd != 2 && fd != PROBE_FD)
        return 0;
    u32 pid = current_pid_tgid() >> 32;
    u32 *copy = map_lookup(&watched, &pid);
    if (!copy)
        return 0;
    if (fd == PROBE_FD) {
        *copy |= PROBED;
        return 0;
    }
    u64 from = READ(*buffer_argument);
    if (left <= 0 || !(*copy & fd) || !is_stream(fd))
        return 0;
    struct process *process = process_of(pid);
    if (!process || is_provider_chatter(from, left))
        return 0;
    for (int i = 0; i < OUTPUT_RING_BYTES / CHUNK_BYTES && left > 0; i++) {
        u64 size = left < CHUNK_BYTES ? left : CHUNK_BYTES;
        if (!copy_chunk(pid, fd, from, size))
            break;
        from += size;
        left -= size;
    }
    __sync_fetch_and_add(fd == 1 ? &process->lost[0] : &process->lost[1], left);
    return 0;
}

/* source.py loads one of these two. The first costs least, but not every kernel can attach it. */
SEC("fexit/ksys_write")
int on_write(u64 *arguments)
{
    return after_write(arguments[0], &arguments[1], arguments[3]);
}

SEC("tp_btf/sys_exit")
int on_any_call(u64 *arguments)
{
    struct pt_regs___x86 *x86 = (void *)arguments[0];
    struct pt_regs___arm64 *arm64 = (void *)arguments[0];
    u32 fd = 0;
    const u64 *buffer = 0;
    if (EXISTS(x86->orig_ax)) {
        if (x86->orig_ax != X86_WRITE)
            return 0;
        fd = x86->di;
        buffer = &x86->si;
    } else if (EXISTS(arm64->orig_x0)) {
        if (arm64->syscallno != ARM64_WRITE || arm64->pstate & ARM64_32_BIT_MODE)
            return 0;
        fd = arm64->orig_x0;
        buffer = &arm64->regs[1];
    }
    return after_write(fd, buffer, arguments[1]);
}
