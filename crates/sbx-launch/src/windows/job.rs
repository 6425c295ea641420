//! A job object: a process and all that it starts, limited and ended together.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::IO::{CreateIoCompletionPort, GetQueuedCompletionStatus};
use windows_sys::Win32::System::JobObjects as jobs;
use windows_sys::Win32::System::Threading::{
    ALL_PROCESSOR_GROUPS, CREATE_SUSPENDED, GetActiveProcessorCount, OpenThread, ResumeThread,
    THREAD_SUSPEND_RESUME,
};

use super::{check, own};

/// `JOB_OBJECT_MSG_JOB_MEMORY_LIMIT`, whose module in windows-sys is slow to compile.
const MEMORY_LIMIT_MESSAGE: u32 = 10;
/// A CPU rate is in ten-thousandths of the whole machine.
const FULL_RATE: f64 = 10_000.0;

/// What the processes of a job may use together.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    /// Bytes of committed memory.
    pub memory: Option<u64>,
    /// Processes at one time.
    pub processes: Option<u32>,
    /// CPUs.
    pub cpus: Option<f64>,
}

/// Why nothing was started.
#[derive(Debug)]
pub enum SpawnError {
    /// The program could not be loaded.
    Program(io::Error),
    /// Its process could not join the job, and was ended before it ran.
    Job(io::Error),
}

/// A job that no process can break away from. They all end when this is dropped or its owner dies.
#[derive(Debug)]
pub struct Job {
    handle: OwnedHandle,
    /// Where the kernel says that the memory limit was reached.
    messages: Option<OwnedHandle>,
}

impl Job {
    /// An empty job.
    pub fn new(limits: Limits) -> io::Result<Self> {
        // SAFETY: null asks for no name, and for a handle that is not inherited.
        let handle = unsafe { own(jobs::CreateJobObjectW(null(), null())) }?;
        let mut job = Self { handle, messages: None };
        let mut extended = jobs::JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        let basic = &mut extended.BasicLimitInformation;
        // A crash must end the process, not wait in a dialog.
        basic.LimitFlags = jobs::JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            | jobs::JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        if let Some(count) = limits.processes {
            basic.LimitFlags |= jobs::JOB_OBJECT_LIMIT_ACTIVE_PROCESS;
            basic.ActiveProcessLimit = count;
        }
        if let Some(bytes) = limits.memory {
            basic.LimitFlags |= jobs::JOB_OBJECT_LIMIT_JOB_MEMORY;
            extended.JobMemoryLimit = bytes.try_into().unwrap_or(usize::MAX);
            job.messages = Some(job.subscribe()?);
        }
        job.set(jobs::JobObjectExtendedLimitInformation, &extended)?;
        limits.cpus.map_or(Ok(()), |cpus| job.cap_cpus(cpus))?;
        Ok(job)
    }

    fn subscribe(&self) -> io::Result<OwnedHandle> {
        // SAFETY: these arguments ask for a new port that is tied to no file.
        let port = unsafe { own(CreateIoCompletionPort(INVALID_HANDLE_VALUE, null_mut(), 0, 1)) }?;
        let link = jobs::JOBOBJECT_ASSOCIATE_COMPLETION_PORT {
            CompletionKey: null_mut(),
            CompletionPort: port.as_raw_handle(),
        };
        self.set(jobs::JobObjectAssociateCompletionPortInformation, &link)?;
        Ok(port)
    }

    fn cap_cpus(&self, cpus: f64) -> io::Result<()> {
        // SAFETY: it takes no pointer.
        let machine = f64::from(unsafe { GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) }.max(1));
        let rate = (cpus / machine * FULL_RATE).clamp(1.0, FULL_RATE) as u32;
        let control = jobs::JOBOBJECT_CPU_RATE_CONTROL_INFORMATION {
            ControlFlags: jobs::JOB_OBJECT_CPU_RATE_CONTROL_ENABLE
                | jobs::JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP,
            Anonymous: jobs::JOBOBJECT_CPU_RATE_CONTROL_INFORMATION_0 { CpuRate: rate },
        };
        self.set(jobs::JobObjectCpuRateControlInformation, &control)
    }

    fn set<T>(&self, class: jobs::JOBOBJECTINFOCLASS, value: &T) -> io::Result<()> {
        let (job, value) = (self.handle.as_raw_handle(), std::ptr::from_ref(value).cast());
        // SAFETY: the kernel reads no more than the size of `value`.
        check(unsafe { jobs::SetInformationJobObject(job, class, value, size_of::<T>() as u32) })
    }

    /// # Safety
    ///
    /// `T` is the structure of `class`.
    unsafe fn query<T: Default>(&self, class: jobs::JOBOBJECTINFOCLASS) -> Option<T> {
        let mut value = T::default();
        let (job, size) = (self.handle.as_raw_handle(), size_of::<T>() as u32);
        // SAFETY: the kernel writes a `T`, and no more than its size.
        let succeeded = unsafe {
            jobs::QueryInformationJobObject(job, class, (&raw mut value).cast(), size, null_mut())
        };
        check(succeeded).ok().map(|()| value)
    }

    /// Starts `command`, which is in the job before it runs its first instruction.
    pub fn spawn(&self, command: &mut Command) -> Result<Child, SpawnError> {
        let spawned = command.creation_flags(CREATE_SUSPENDED).spawn();
        command.creation_flags(0);
        let mut child = spawned.map_err(SpawnError::Program)?;
        // SAFETY: both handles are open.
        let joined = check(unsafe {
            jobs::AssignProcessToJobObject(self.handle.as_raw_handle(), child.as_raw_handle())
        });
        if let Err(cause) = joined.and_then(|()| resume(&child)) {
            let _ = child.kill();
            return Err(SpawnError::Job(cause));
        }
        Ok(child)
    }

    /// Ends every process with the exit code `code`. That takes a moment; see [`Self::is_empty`].
    pub fn terminate(&self, code: u32) {
        // SAFETY: the handle is open.
        unsafe { jobs::TerminateJobObject(self.handle.as_raw_handle(), code) };
    }

    fn accounts(&self) -> Option<jobs::JOBOBJECT_BASIC_ACCOUNTING_INFORMATION> {
        // SAFETY: that is this class's structure.
        unsafe { self.query(jobs::JobObjectBasicAccountingInformation) }
    }

    /// Whether no process is left.
    pub fn is_empty(&self) -> bool {
        self.accounts().is_none_or(|accounts| accounts.ActiveProcesses == 0)
    }

    /// The CPU time and the peak bytes of memory of all its processes, if the system counts them.
    pub fn usage(&self) -> Option<(Duration, u64)> {
        let accounts = self.accounts()?;
        let extended: jobs::JOBOBJECT_EXTENDED_LIMIT_INFORMATION =
            // SAFETY: that is this class's structure.
            unsafe { self.query(jobs::JobObjectExtendedLimitInformation) }?;
        let ticks = u64::try_from(accounts.TotalUserTime + accounts.TotalKernelTime).ok()?;
        let peak = extended.PeakJobMemoryUsed as u64;
        (peak > 0).then(|| (Duration::from_micros(ticks / 10), peak))
    }

    /// Whether an allocation was refused since this was last asked.
    pub fn reached_memory_limit(&self) -> bool {
        let Some(port) = self.messages.as_ref().map(AsRawHandle::as_raw_handle) else {
            return false;
        };
        let (mut message, mut key, mut process) = (0, 0, null_mut());
        // SAFETY: the port is open, and each pointer is to a local.
        while unsafe { GetQueuedCompletionStatus(port, &mut message, &mut key, &mut process, 0) }
            != 0
        {
            if message == MEMORY_LIMIT_MESSAGE {
                return true;
            }
        }
        false
    }
}

/// The standard library does not give out the new process's thread, so it is looked up.
fn resume(child: &Child) -> io::Result<()> {
    // SAFETY: it takes no pointer.
    let threads = unsafe { own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0)) }?;
    let mut entry =
        THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..THREADENTRY32::default() };
    // SAFETY: the snapshot is open, and `entry` states its own size.
    check(unsafe { Thread32First(threads.as_raw_handle(), &mut entry) })?;
    loop {
        if entry.th32OwnerProcessID == child.id() {
            // SAFETY: it takes no pointer.
            let thread = unsafe { own(OpenThread(THREAD_SUSPEND_RESUME, 0, entry.th32ThreadID)) }?;
            // SAFETY: the handle is open.
            match unsafe { ResumeThread(thread.as_raw_handle()) } {
                // A thread that was not suspended is one that a virus scanner put there.
                0 => {}
                u32::MAX => return Err(io::Error::last_os_error()),
                _ => return Ok(()),
            }
        }
        // SAFETY: as for the first entry.
        check(unsafe { Thread32Next(threads.as_raw_handle(), &mut entry) })?;
    }
}
