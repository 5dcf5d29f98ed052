//! Declares the kernels' types once, for both languages.
//!
//! [`mirrored!`] makes `repr(C)` types, and under test also their CUDA declarations, with an
//! assertion of every size and offset. Those are kept in `kernels/arguments.cuh`, and a test fails
//! if that file is stale. So the two compilers cannot disagree on a layout unnoticed.

/// Declares constants, enums, structs without padding, and kernels with their argument types.
macro_rules! mirrored {
    (
        constants:
        $($(#[doc = $constant_doc:literal])* const $constant:ident: $number:ty = $value:expr;)*
        enums:
        $($(#[doc = $enum_doc:literal])* enum $enum:ident { $($variant:ident,)+ })*
        structs:
        $($(#[doc = $struct_doc:literal])* struct $struct:ident {
            $($(#[doc = $field_doc:literal])* $field:ident: $type:ty,)+
        })*
        kernels:
        $(fn $kernel:ident($argument:ty);)*
    ) => {
        $(
            $(#[doc = $constant_doc])*
            #[allow(dead_code, reason = "the kernels may be its only users")]
            pub const $constant: $number = $value;
        )*
        $(
            $(#[doc = $enum_doc])*
            #[derive(Clone, Copy)]
            #[repr(u32)]
            pub enum $enum { $($variant,)+ }

            // SAFETY: it is a plain u32.
            unsafe impl bytemuck::NoUninit for $enum {}
        )*
        $(
            $(#[doc = $struct_doc])*
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct $struct { $($(#[doc = $field_doc])* pub $field: $type,)+ }

            const _: () = assert!(size_of::<$struct>() == 0 $(+ size_of::<$type>())+, "padding");

            // SAFETY: it has no padding, by the assertion, and its fields have none, by the bounds.
            unsafe impl bytemuck::NoUninit for $struct where $($type: bytemuck::NoUninit,)+ {}
        )*
        $(
            #[allow(non_upper_case_globals, reason = "it has the kernel's own name")]
            pub const $kernel: $crate::cuda::Kernel<$argument> = $crate::cuda::Kernel {
                name: stringify!($kernel),
                argument: std::marker::PhantomData,
            };
        )*

        /// The same in CUDA C++, where basics.cuh gives the number types and `Slice` Rust's names.
        #[cfg(test)]
        fn cuda_declarations() -> Vec<String> {
            let mut lines = Vec::new();
            $(
                lines.push(String::new());
                $(lines.push(format!("//{}", $constant_doc));)*
                let (number, name) = (stringify!($number), stringify!($constant));
                lines.push(format!("constexpr {number} {name} = {};", $constant));
            )*
            $(
                lines.push(String::new());
                $(lines.push(format!("//{}", $enum_doc));)*
                let variants = [$(stringify!($variant)),+].join(", ");
                lines.push(format!("enum class {} : u32 {{ {variants} }};", stringify!($enum)));
            )*
            $(
                let name = stringify!($struct);
                lines.push(String::new());
                $(lines.push(format!("//{}", $struct_doc));)*
                lines.push(format!("struct {name} {{"));
                $(
                    $(lines.push(format!("    //{}", $field_doc));)*
                    lines.push(format!("    {} {};", stringify!($type), stringify!($field)));
                )+
                lines.push("};".into());
                let offsets = [$(format!(
                    "AT({name}, {}, {})",
                    stringify!($field),
                    std::mem::offset_of!($struct, $field),
                )),+];
                let (size, offsets) = (size_of::<$struct>(), offsets.join(" && "));
                lines.push(format!("static_assert(sizeof({name}) == {size} && {offsets});"));
            )*
            lines.push(String::new());
            $(lines.push(format!("KERNEL {}({});", stringify!($kernel), stringify!($argument)));)*
            lines
        }
    };
}

pub(super) use mirrored;
