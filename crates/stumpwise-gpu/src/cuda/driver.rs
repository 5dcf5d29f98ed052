//! Finds a GPU through the CUDA driver, and loads the kernels on it.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{self, CUfunction_attribute, CUresult};
use cudarc::driver::{DriverError, result};
use stumpwise::{Error, Result};

const PTX: &str = concat!(include_str!("../../kernels/all.ptx"), "\0");

/// The one kernel that is launched with dynamic shared memory.
const USES_ALL_SHARED_MEMORY: &str = "sum_rows";

/// Every error of this back end begins with `CUDA:`.
pub fn failure(cause: impl std::fmt::Display) -> Error {
    Error::Backend(format!("CUDA: {cause}"))
}

/// Says what was being done when the driver failed.
pub fn check<T>(outcome: std::result::Result<T, DriverError>, doing: &str) -> Result<T> {
    outcome.map_err(|error| {
        let cause =
            error.error_string().map_or("unknown error".into(), |cause| cause.to_string_lossy());
        failure(format_args!("{cause} ({:?}) while {doing}", error.0))
    })
}

fn start_driver() -> Result<()> {
    // SAFETY: loads NVIDIA's own library, without which every other call would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err(failure("no NVIDIA driver was found (libcuda could not be loaded)"));
    }
    check(result::init(), "starting the driver")
}

/// The number of the GPU whose memory holds an address.
pub fn owner_of(address: u64) -> Result<u32> {
    start_driver()?;
    let mut owner = 0i32;
    let ordinal = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
    // SAFETY: the attribute is one int, and the driver checks the address.
    let asked = unsafe { sys::cuPointerGetAttribute((&raw mut owner).cast(), ordinal, address) };
    check(asked.result(), "finding the GPU that holds the array").map(|()| owner as u32)
}

/// Copies memory from whichever GPU holds it, once the work that is queued there is done.
///
/// # Safety
/// As many bytes as `out` has must be allocated from `address` on.
pub unsafe fn copy_to_host(address: u64, out: &mut [u8]) -> Result<()> {
    let owner = owner_of(address)?;
    let device = check(result::device::get(owner as i32), "finding the GPU")?;
    // SAFETY: `device` came from the driver. A copy needs no kernels, which are slow to load.
    let context = check(unsafe { result::primary_ctx::retain(device) }, "opening the GPU")?;
    let _context = ContextGuard::enter(context)?;
    check(result::ctx::synchronize(), "waiting for the array")?;
    // SAFETY: the caller vouches for the source.
    check(unsafe { result::memcpy_dtoh_sync(out, address) }, "copying from the GPU")
}

/// A GPU with the kernels loaded. It stays so for the life of the process, since getting there
/// takes longer than most fits.
pub struct Gpu {
    pub number: u32,
    context: sys::CUcontext,
    kernels: HashMap<&'static str, sys::CUfunction>,
    /// Its streaming multiprocessors, each of which runs blocks of its own.
    pub processors: usize,
    /// The most shared memory that a block can have, in bytes.
    pub shared_bytes: usize,
}

// SAFETY: the driver lets any thread use a context and its functions.
unsafe impl Send for Gpu {}
// SAFETY: as above, and nothing in it changes.
unsafe impl Sync for Gpu {}

impl Gpu {
    /// The GPU with this number.
    pub fn open(number: u32) -> Result<&'static Self> {
        // Each comes with the id of the process that opened it.
        static OPEN: Mutex<Vec<(u32, &Gpu)>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if open.iter().any(|(process, _)| *process != std::process::id()) {
            return Err(failure(
                "it cannot be used after a fork from a process that used it; start workers by spawning",
            ));
        }
        if let Some((_, gpu)) = open.iter().find(|(_, gpu)| gpu.number == number) {
            return Ok(gpu);
        }
        let gpu = Box::leak(Box::new(Self::load(number)?));
        open.push((std::process::id(), gpu));
        Ok(gpu)
    }

    fn load(number: u32) -> Result<Self> {
        start_driver()?;
        let count = check(result::device::get_count(), "counting the GPUs")?;
        if i64::from(number) >= count.into() {
            return Err(failure(format_args!(
                "there is no GPU number {number}: this machine has {count}, counted from 0"
            )));
        }
        let device = check(result::device::get(number as i32), "finding the GPU")?;
        let attribute = |which| {
            // SAFETY: `device` came from the driver.
            check(unsafe { result::device::get_attribute(device, which) }, "asking about the GPU")
        };
        if attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? < 7 {
            return Err(failure("the GPU is too old: compute capability 7.0 is needed"));
        }
        let mut gpu = Self {
            number,
            // SAFETY: as above. The primary context is the one that CuPy and PyTorch use too.
            context: check(unsafe { result::primary_ctx::retain(device) }, "opening the GPU")?,
            kernels: HashMap::new(),
            processors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                as usize,
        };
        let _context = gpu.enter()?;
        // SAFETY: the PTX ends in a zero byte, and each name is that of one of its kernels.
        unsafe {
            let module = match result::module::load_data(PTX.as_ptr().cast()) {
                Err(DriverError(CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION)) => {
                    return Err(failure("the driver is too old: one for CUDA 12.1 is needed"));
                }
                outcome => check(outcome, "loading the kernels")?,
            };
            for name in PTX.split(".entry ").skip(1).filter_map(|rest| rest.split('(').next()) {
                let function =
                    result::module::get_function(module, CString::new(name).unwrap_or_default());
                gpu.kernels.insert(name, check(function, "loading the kernels")?);
            }
            let most_shared = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            let raised = result::function::set_function_attribute(
                gpu.kernel(USES_ALL_SHARED_MEMORY)?,
                most_shared,
                gpu.shared_bytes as i32,
            );
            check(raised, "loading the kernels")?;
        }
        Ok(gpu)
    }

    /// Makes this the thread's GPU until the result is dropped.
    pub fn enter(&self) -> Result<ContextGuard> {
        ContextGuard::enter(self.context)
    }

    pub(super) fn kernel(&self, name: &str) -> Result<sys::CUfunction> {
        self.kernels
            .get(name)
            .copied()
            .ok_or_else(|| failure(format_args!("there is no kernel {name}")))
    }
}

/// While this lives, driver calls on this thread go to one GPU.
pub struct ContextGuard(());

impl ContextGuard {
    fn enter(context: sys::CUcontext) -> Result<Self> {
        // SAFETY: every context here is a retained primary one, and none is ever released.
        check(unsafe { sys::cuCtxPushCurrent_v2(context) }.result(), "selecting the GPU")?;
        Ok(Self(()))
    }
}

impl Drop for ContextGuard {
    fn drop(&mut self) {
        // SAFETY: undoes the push that made this.
        unsafe { sys::cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) };
    }
}
