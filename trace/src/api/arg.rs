//! Arguments, named by their role so that calls of one family read alike.

use super::ObjectKind;
use super::constants::{self, Names};

/// An argument's C type, as far as it decides how the argument is recorded and read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgKind {
    Handle(ObjectKind),
    /// An address whose target is not recorded.
    Pointer,
    Function,
    /// `cl_uint`.
    Uint,
    /// `size_t`.
    Size,
    /// A 32-bit value with a name.
    Enum(Names),
    /// `cl_bitfield`.
    Flags(Names),
    /// `cl_int`: a stage of a command, or a negative error.
    ExecutionStatus,
    /// `cl_int *errcode_ret`.
    ErrorOut,
    /// `cl_uint *`.
    UintOut,
    /// `size_t *` or `cl_ulong *`.
    SizeOut,
    /// `cl_event *`.
    EventOut,
    /// An array of handles, and the argument that counts them.
    Handles(ObjectKind, Arg),
    /// An array that the call fills with handles, and the argument that gives its capacity.
    HandlesOut(Arg),
    /// An array of addresses, and the argument that counts them.
    Pointers(Arg),
    /// An array of `size_t`, and the argument that counts them.
    Sizes(Arg),
    /// An array of `cl_uint`, and the argument that counts them.
    Uints(Arg),
    /// An array that the call fills with statuses, and the argument that counts them.
    StatusesOut(Arg),
    /// `const size_t[3]`.
    Triple,
    /// A C string.
    Text,
    /// Key and value pairs of 64 bits, ending in zero.
    Properties,
    /// `const cl_image_format *`: order and type.
    ImageFormat,
    /// `cl_image_format *`, as many as [`Arg::Capacity`].
    ImageFormatsOut,
    /// `const cl_image_desc *`: its ten fields.
    ImageDescription,
    /// `const cl_buffer_region *`: origin and size.
    BufferRegion,
    /// The answer to a query, typed by [`Arg::ParamName`].
    InfoValue,
    /// The content of a kernel argument.
    ArgumentValue,
}

macro_rules! args {
    ($($(#[$doc:meta])* $arg:ident $name:literal $kind:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Arg { $($(#[$doc])* $arg),* }

        impl Arg {
            pub const COUNT: usize = [$($name),*].len();

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            #[inline]
            pub const fn kind(self) -> &'static ArgKind {
                use ArgKind::*;
                use ObjectKind as O;
                static KINDS: [ArgKind; Arg::COUNT] = [$($kind),*];
                &KINDS[self as usize]
            }
        }
    };
}

impl Arg {
    /// The kind of object that the argument names, or lists.
    #[inline]
    pub const fn handle_kind(self) -> Option<ObjectKind> {
        match self.kind() {
            ArgKind::Handle(kind) | ArgKind::Handles(kind, _) => Some(*kind),
            _ => None,
        }
    }
}

args! {
    Platform "platform" Handle(O::Platform);
    Device "device" Handle(O::Device);
    Context "context" Handle(O::Context);
    Queue "queue" Handle(O::Queue);
    Mem "memory" Handle(O::Memory);
    SrcMem "source" Handle(O::Memory);
    DstMem "destination" Handle(O::Memory);
    Sampler "sampler" Handle(O::Sampler);
    Program "program" Handle(O::Program);
    Kernel "kernel" Handle(O::Kernel);
    Event "event" Handle(O::Event);
    SsgFile "file" Handle(O::File);
    CommandBuffer "command_buffer" Handle(O::Graph);

    Count "count" Uint;
    Capacity "capacity" Uint;
    CountOut "count_ret" UintOut;
    Listed "handles" HandlesOut(Arg::Capacity);
    Created "created" HandlesOut(Arg::Capacity);
    DeviceCount "device_count" Uint;
    Devices "devices" Handles(O::Device, Arg::DeviceCount);
    Mems "objects" Handles(O::Memory, Arg::Count);
    Queues "queues" Handles(O::Queue, Arg::Count);
    Programs "programs" Handles(O::Program, Arg::Count);
    WaitCount "wait_count" Uint;
    WaitList "wait_list" Handles(O::Event, Arg::WaitCount);
    EventOut "event" EventOut;
    Errcode "errcode_ret" ErrorOut;
    SyncPointCount "sync_point_count" Uint;
    /// The earlier commands of its command buffer that a command waits for.
    SyncPoints "sync_points" Uints(Arg::SyncPointCount);
    /// The number by which later commands of the command buffer can wait for this one.
    SyncPointOut "sync_point" UintOut;
    /// Not null if the program may change the command later, by a call that has no row.
    MutableOut "mutable_handle" Pointer;

    ParamName "param_name" Enum(constants::ENUMS);
    ParamSize "param_size" Size;
    ParamValue "param_value" InfoValue;
    ParamSizeOut "param_size_ret" SizeOut;
    /// An answer that the format does not show, such as a build log.
    ParamAddress "param_value" Pointer;

    DeviceType "device_type" Flags(constants::DEVICE_TYPES);
    QueueFlags "properties" Flags(constants::QUEUE_FLAGS);
    MemFlags "flags" Flags(constants::MEM_FLAGS);
    MapFlags "map_flags" Flags(constants::MAP_FLAGS);
    MigrationFlags "flags" Flags(constants::MIGRATION_FLAGS);
    Properties "properties" Properties;
    PartitionProperties "properties" Properties;
    Type "type" Enum(constants::ENUMS);
    AddressingMode "addressing_mode" Enum(constants::ENUMS);
    FilterMode "filter_mode" Enum(constants::ENUMS);
    Enabled "enabled" Enum(constants::BOOLEANS);
    Blocking "blocking" Enum(constants::BOOLEANS);
    ExecutionStatus "execution_status" ExecutionStatus;
    Callback "callback" Function;
    UserData "user_data" Pointer;

    Size "size" Size;
    Offset "offset" Size;
    SrcOffset "src_offset" Size;
    DstOffset "dst_offset" Size;
    HostPtr "host_ptr" Pointer;
    Pattern "pattern" Pointer;
    PatternSize "pattern_size" Size;
    FillValue "fill_value" Uint;
    Advice "advice" Uint;
    Alignment "alignment" Uint;
    SvmPtr "svm_ptr" Pointer;
    SrcPtr "src_ptr" Pointer;
    DstPtr "dst_ptr" Pointer;
    SvmPtrs "svm_pointers" Pointers(Arg::Count);
    SvmSizes "sizes" Sizes(Arg::Count);
    MappedPtr "mapped_ptr" Pointer;
    BufferRegion "region" BufferRegion;

    Origin "origin" Triple;
    SrcOrigin "src_origin" Triple;
    DstOrigin "dst_origin" Triple;
    HostOrigin "host_origin" Triple;
    Region "region" Triple;
    RowPitch "row_pitch" Size;
    SlicePitch "slice_pitch" Size;
    SrcRowPitch "src_row_pitch" Size;
    SrcSlicePitch "src_slice_pitch" Size;
    DstRowPitch "dst_row_pitch" Size;
    DstSlicePitch "dst_slice_pitch" Size;
    HostRowPitch "host_row_pitch" Size;
    HostSlicePitch "host_slice_pitch" Size;
    RowPitchOut "row_pitch_ret" SizeOut;
    SlicePitchOut "slice_pitch_ret" SizeOut;
    ImageFormat "format" ImageFormat;
    ImageFormats "formats" ImageFormatsOut;
    ImageDescription "description" ImageDescription;
    Width "width" Size;
    Height "height" Size;
    Depth "depth" Size;
    PacketSize "packet_size" Uint;
    PacketCount "max_packets" Uint;

    Sources "strings" Pointer;
    SourceLengths "lengths" Pointer;
    BinaryLengths "lengths" Sizes(Arg::DeviceCount);
    Binaries "binaries" Pointers(Arg::DeviceCount);
    BinaryStatuses "binary_status" StatusesOut(Arg::DeviceCount);
    HeaderNames "header_names" Pointers(Arg::Count);
    Options "options" Text;
    Name "name" Text;

    Index "index" Uint;
    Value "value" ArgumentValue;
    Dimensions "work_dim" Uint;
    GlobalOffset "global_offset" Sizes(Arg::Dimensions);
    GlobalSize "global_size" Sizes(Arg::Dimensions);
    LocalSize "local_size" Sizes(Arg::Dimensions);
    Data "data" Pointer;
    Locations "locations" Pointers(Arg::Count);
    DeviceTimeOut "device_time_ret" SizeOut;
    HostTimeOut "host_time_ret" SizeOut;
    FlagsOut "old_properties" Pointer;

    Target "target" Uint;
    Level "level" Uint;
    GlObject "gl_object" Uint;
    GlTypeOut "gl_type_ret" UintOut;
    GlObjectOut "gl_object_ret" UintOut;
    /// An object of another API.
    Foreign "foreign" Pointer;

    /// Or 1 for CUDA's legacy default stream, and 2 for the calling thread's.
    Stream "stream" Handle(O::Queue);
    StartEvent "start" Handle(O::Event);
    Graph "graph" Handle(O::Graph);
    CudaFlags "flags" Uint;
    Address "pointer" Pointer;
    Location "location" Enum(constants::LOCATIONS);
    SrcLocation "src_location" Enum(constants::LOCATIONS);
    DstLocation "dst_location" Enum(constants::LOCATIONS);
    /// In blocks.
    Grid "grid" Triple;
    Block "block" Triple;
    SharedBytes "shared_bytes" Size;
    /// The index and the value of each kernel parameter that is a pointer.
    Pointers "pointers" Pointers(Arg::Count);
    /// The offset and the value of each word inside a larger parameter that looks like a pointer.
    EmbeddedPointers "embedded_pointers" Pointers(Arg::Count);

    /// The handle or address that a call of HSA, or of a CUDA library, creates or ends.
    Resource "resource" Pointer;
    Agent "agent" Text;
    SrcAgent "src_agent" Text;
    DstAgent "dst_agent" Text;
    /// A marker's group.
    Group "group" Text;
    Skipped "" Pointer;
}
