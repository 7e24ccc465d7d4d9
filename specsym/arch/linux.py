"""What Linux and glibc fix for each instruction set: system calls, and the sizes of structures."""

from collections.abc import Mapping
from typing import Final, NamedTuple


class Linux(NamedTuple):
    number_register: str
    argument_registers: tuple[str, ...]
    system_calls: Mapping[int, str]
    """Those that have a model. i386's oldest, whose structures are not those of the C library, have none."""
    sizes: Mapping[str, int]
    long_double_on_stack: bool
    """Even where a `double` is passed in a register."""


# On x86-64, i386 and AArch64.
_SIZES: Final = {
    "word": (8, 4, 8),
    "long_double": (16, 12, 16),
    "addrinfo": (48, 32, 48),
    "epoll_event": (12, 12, 16),
    "fd_set": (128, 128, 128),
    "fpos_t": (16, 12, 16),
    "glob_t": (72, 36, 72),
    "msghdr": (56, 28, 56),
    "passwd": (48, 28, 48),
    "regex_t": (64, 32, 64),
    "rusage": (144, 72, 144),
    "sigaction": (152, 140, 152),
    "stat": (144, 88, 128),
    "stat64": (144, 96, 128),
    "statfs": (120, 64, 120),
    "statfs64": (120, 84, 120),
    "statvfs": (112, 72, 112),
    "statvfs64": (112, 96, 112),
    "statx": (256, 256, 256),
    "sysinfo": (112, 64, 112),
    "termios": (60, 60, 60),
    "tm": (56, 44, 56),
    "utsname": (390, 390, 390),
}

_X86_64_CALLS: Final = """
    read=0 write=1 open=2 close=3 stat=4 fstat=5 lstat=6 poll=7 lseek=8 mmap=9 mprotect=10 munmap=11
    rt_sigprocmask=14 ioctl=16 pread64=17 pwrite64=18 readv=19 writev=20 access=21 pipe=22 select=23
    sched_yield=24 mremap=25 msync=26 madvise=28 shmget=29 shmat=30 shmctl=31 dup=32 dup2=33 pause=34
    nanosleep=35 getitimer=36 alarm=37 setitimer=38 getpid=39 sendfile=40 socket=41 connect=42 accept=43
    sendto=44 recvfrom=45 sendmsg=46 recvmsg=47 shutdown=48 bind=49 listen=50 getsockname=51 getpeername=52
    socketpair=53 setsockopt=54 getsockopt=55 fork=57 vfork=58 execve=59 exit=60 wait4=61 kill=62 uname=63
    semget=64 semop=65 shmdt=67 msgget=68 msgsnd=69 msgrcv=70 msgctl=71 fcntl=72 flock=73 fsync=74
    fdatasync=75 truncate=76 ftruncate=77 getdents=78 getcwd=79 chdir=80 fchdir=81 rename=82 mkdir=83 rmdir=84
    creat=85 link=86 unlink=87 symlink=88 readlink=89 chmod=90 fchmod=91 chown=92 fchown=93 lchown=94 umask=95
    gettimeofday=96 getrlimit=97 getrusage=98 sysinfo=99 times=100 getuid=102 getgid=104 setuid=105 setgid=106
    geteuid=107 getegid=108 setpgid=109 getppid=110 getpgrp=111 setsid=112 setreuid=113 setregid=114
    getgroups=115 setgroups=116 setresuid=117 getresuid=118 setresgid=119 getresgid=120 getpgid=121
    setfsuid=122 setfsgid=123 getsid=124 sigaltstack=131 utime=132 mknod=133 personality=135 statfs=137
    fstatfs=138 getpriority=140 setpriority=141 sched_getscheduler=145 sched_get_priority_max=146
    sched_get_priority_min=147 mlock=149 munlock=150 mlockall=151 munlockall=152 prctl=157 setrlimit=160
    chroot=161 sync=162 mount=165 umount2=166 swapoff=168 sethostname=170 setdomainname=171 gettid=186
    setxattr=188 lsetxattr=189 fsetxattr=190 getxattr=191 lgetxattr=192 fgetxattr=193 listxattr=194
    llistxattr=195 flistxattr=196 removexattr=197 lremovexattr=198 fremovexattr=199 tkill=200 time=201
    futex=202 sched_setaffinity=203 sched_getaffinity=204 epoll_create=213 getdents64=217 timer_settime=223
    timer_gettime=224 timer_delete=226 clock_settime=227 clock_gettime=228 clock_getres=229
    clock_nanosleep=230 exit_group=231 epoll_wait=232 epoll_ctl=233 tgkill=234 utimes=235 mq_open=240
    mq_unlink=241 mq_timedsend=242 mq_timedreceive=243 waitid=247 inotify_init=253 inotify_add_watch=254
    inotify_rm_watch=255 openat=257 mkdirat=258 mknodat=259 fchownat=260 futimesat=261 newfstatat=262
    unlinkat=263 renameat=264 linkat=265 symlinkat=266 readlinkat=267 fchmodat=268 faccessat=269 ppoll=271
    unshare=272 splice=275 utimensat=280 epoll_pwait=281 signalfd=282 timerfd_create=283 eventfd=284
    fallocate=285 timerfd_settime=286 timerfd_gettime=287 accept4=288 signalfd4=289 eventfd2=290
    epoll_create1=291 dup3=292 pipe2=293 inotify_init1=294 preadv=295 pwritev=296 recvmmsg=299 prlimit64=302
    syncfs=306 setns=308 renameat2=316 getrandom=318 memfd_create=319 copy_file_range=326 preadv2=327
    pwritev2=328 statx=332 close_range=436
"""
_I386_CALLS: Final = """
    exit=1 fork=2 read=3 write=4 open=5 close=6 waitpid=7 creat=8 link=9 unlink=10 execve=11 chdir=12 time=13
    mknod=14 chmod=15 lchown=16 lseek=19 getpid=20 mount=21 umount=22 setuid=23 getuid=24 alarm=27 pause=29
    utime=30 access=33 nice=34 sync=36 kill=37 rename=38 mkdir=39 rmdir=40 dup=41 pipe=42 times=43 setgid=46
    getgid=47 geteuid=49 getegid=50 umount2=52 ioctl=54 fcntl=55 setpgid=57 umask=60 chroot=61 dup2=63
    getppid=64 getpgrp=65 setsid=66 setreuid=70 setregid=71 sethostname=74 setrlimit=75 getrlimit=76
    getrusage=77 gettimeofday=78 symlink=83 readlink=85 munmap=91 truncate=92 ftruncate=93 fchmod=94 fchown=95
    getpriority=96 setpriority=97 statfs=99 fstatfs=100 setitimer=104 getitimer=105 wait4=114 swapoff=115
    sysinfo=116 fsync=118 setdomainname=121 uname=122 mprotect=125 getpgid=132 fchdir=133 personality=136
    setfsuid=138 setfsgid=139 getdents=141 flock=143 msync=144 readv=145 writev=146 getsid=147 fdatasync=148
    mlock=150 munlock=151 mlockall=152 munlockall=153 sched_getscheduler=157 sched_yield=158
    sched_get_priority_max=159 sched_get_priority_min=160 nanosleep=162 mremap=163 setresuid=164 poll=168
    setresgid=170 prctl=172 rt_sigprocmask=175 pread64=180 pwrite64=181 chown=182 getcwd=183 sigaltstack=186
    sendfile=187 vfork=190 mmap2=192 truncate64=193 ftruncate64=194 stat64=195 lstat64=196 fstat64=197
    getuid32=199 getgid32=200 geteuid32=201 getegid32=202 madvise=219 getdents64=220 fcntl64=221 gettid=224
    setxattr=226 lsetxattr=227 fsetxattr=228 getxattr=229 lgetxattr=230 fgetxattr=231 listxattr=232
    llistxattr=233 flistxattr=234 removexattr=235 lremovexattr=236 fremovexattr=237 tkill=238 sendfile64=239
    futex=240 sched_setaffinity=241 sched_getaffinity=242 exit_group=252 epoll_create=254 epoll_ctl=255
    epoll_wait=256 timer_settime=260 timer_gettime=261 timer_delete=263 clock_settime=264 clock_gettime=265
    clock_getres=266 clock_nanosleep=267 tgkill=270 utimes=271 mq_open=277 mq_unlink=278 mq_timedsend=279
    mq_timedreceive=280 waitid=284 inotify_init=291 inotify_add_watch=292 inotify_rm_watch=293 openat=295
    mkdirat=296 mknodat=297 fchownat=298 futimesat=299 fstatat64=300 unlinkat=301 renameat=302 linkat=303
    symlinkat=304 readlinkat=305 fchmodat=306 faccessat=307 ppoll=309 unshare=310 splice=313 epoll_pwait=319
    utimensat=320 signalfd=321 timerfd_create=322 eventfd=323 fallocate=324 timerfd_settime=325
    timerfd_gettime=326 signalfd4=327 eventfd2=328 epoll_create1=329 dup3=330 pipe2=331 inotify_init1=332
    preadv=333 pwritev=334 recvmmsg=337 prlimit64=340 syncfs=344 setns=346 renameat2=353 getrandom=355
    memfd_create=356 socket=359 socketpair=360 bind=361 connect=362 listen=363 accept4=364 getsockopt=365
    setsockopt=366 getsockname=367 getpeername=368 sendto=369 sendmsg=370 recvfrom=371 recvmsg=372
    shutdown=373 copy_file_range=377 preadv2=378 pwritev2=379 statx=383 semget=393 shmget=395 shmctl=396
    shmat=397 shmdt=398 msgget=399 msgsnd=400 msgrcv=401 msgctl=402 clock_gettime64=403 close_range=436
"""
_AARCH64_CALLS: Final = """
    setxattr=5 lsetxattr=6 fsetxattr=7 getxattr=8 lgetxattr=9 fgetxattr=10 listxattr=11 llistxattr=12
    flistxattr=13 removexattr=14 lremovexattr=15 fremovexattr=16 getcwd=17 eventfd2=19 epoll_create1=20
    epoll_ctl=21 epoll_pwait=22 dup=23 dup3=24 fcntl=25 inotify_init1=26 inotify_add_watch=27
    inotify_rm_watch=28 ioctl=29 flock=32 mknodat=33 mkdirat=34 unlinkat=35 symlinkat=36 linkat=37 renameat=38
    umount2=39 mount=40 statfs=43 fstatfs=44 truncate=45 ftruncate=46 fallocate=47 faccessat=48 chdir=49
    fchdir=50 chroot=51 fchmod=52 fchmodat=53 fchownat=54 fchown=55 openat=56 close=57 pipe2=59 getdents64=61
    lseek=62 read=63 write=64 readv=65 writev=66 pread64=67 pwrite64=68 preadv=69 pwritev=70 sendfile=71
    ppoll=73 signalfd4=74 splice=76 readlinkat=78 newfstatat=79 fstat=80 sync=81 fsync=82 fdatasync=83
    timerfd_create=85 timerfd_settime=86 timerfd_gettime=87 utimensat=88 personality=92 exit=93 exit_group=94
    waitid=95 unshare=97 futex=98 nanosleep=101 getitimer=102 setitimer=103 timer_gettime=108
    timer_settime=110 timer_delete=111 clock_settime=112 clock_gettime=113 clock_getres=114
    clock_nanosleep=115 sched_getscheduler=120 sched_setaffinity=122 sched_getaffinity=123 sched_yield=124
    sched_get_priority_max=125 sched_get_priority_min=126 kill=129 tkill=130 tgkill=131 sigaltstack=132
    rt_sigprocmask=135 setpriority=140 getpriority=141 setregid=143 setgid=144 setreuid=145 setuid=146
    setresuid=147 getresuid=148 setresgid=149 getresgid=150 setfsuid=151 setfsgid=152 times=153 setpgid=154
    getpgid=155 getsid=156 setsid=157 getgroups=158 setgroups=159 uname=160 sethostname=161 setdomainname=162
    getrlimit=163 setrlimit=164 getrusage=165 umask=166 prctl=167 gettimeofday=169 getpid=172 getppid=173
    getuid=174 geteuid=175 getgid=176 getegid=177 gettid=178 sysinfo=179 mq_open=180 mq_unlink=181
    mq_timedsend=182 mq_timedreceive=183 msgget=186 msgctl=187 msgrcv=188 msgsnd=189 semget=190 semop=193
    shmget=194 shmctl=195 shmat=196 shmdt=197 socket=198 socketpair=199 bind=200 listen=201 accept=202
    connect=203 getsockname=204 getpeername=205 sendto=206 recvfrom=207 setsockopt=208 getsockopt=209
    shutdown=210 sendmsg=211 recvmsg=212 munmap=215 mremap=216 execve=221 mmap=222 swapoff=225 mprotect=226
    msync=227 mlock=228 munlock=229 mlockall=230 munlockall=231 madvise=233 accept4=242 recvmmsg=243 wait4=260
    prlimit64=261 syncfs=267 setns=268 renameat2=276 getrandom=278 memfd_create=279 copy_file_range=285
    preadv2=286 pwritev2=287 statx=291 close_range=436
"""


def _linux(column: int, registers: str, calls: str, *, long_double_on_stack: bool) -> Linux:
    number_register, *arguments = registers.split()
    names = {int(number): name for name, _, number in (pair.partition("=") for pair in calls.split())}
    sizes = {name: row[column] for name, row in _SIZES.items()}
    return Linux(number_register, tuple(arguments), names, sizes, long_double_on_stack)


LINUX: Final = {
    "x86_64": _linux(0, "rax rdi rsi rdx r10 r8 r9", _X86_64_CALLS, long_double_on_stack=True),
    "i386": _linux(1, "eax ebx ecx edx esi edi ebp", _I386_CALLS, long_double_on_stack=True),
    "aarch64": _linux(2, "x8 x0 x1 x2 x3 x4 x5", _AARCH64_CALLS, long_double_on_stack=False),
}
"""By `Arch.name`."""
