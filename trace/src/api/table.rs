//! One row per call: variant, name, `.atp` id, return type, effect, arguments.
//!
//! A line such as `[Hsa]` names the family of the rows below it.

use super::{Arg, CommandKind, Effect, ObjectKind, Returns, Signature};
use crate::family::{Family, cuda, hsa};

macro_rules! effect {
    (Enqueue($kind:ident)) => {
        Effect::Enqueue(CommandKind::$kind)
    };
    (Record($kind:ident)) => {
        Effect::Record(CommandKind::$kind)
    };
    ($effect:ident($kind:ident)) => {
        Effect::$effect(ObjectKind::$kind)
    };
    ($effect:ident($resource:path)) => {
        Effect::$effect($resource)
    };
    ($effect:ident) => {
        Effect::$effect
    };
}

macro_rules! table {
    ($([$family:ident] $($(#[$doc:meta])* $api:ident $name:literal $id:literal $returns:ident
        $effect:ident $(($($kind:tt)*))? [$($arg:ident)*];)*)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Api { $($($(#[$doc])* $api,)*)* }

        impl Api {
            pub const ALL: &[Api] = &[$($(Api::$api,)*)*];
        }

        pub(super) static SIGNATURES: [Signature; Api::ALL.len()] = [$($(Signature {
            family: Family::$family,
            name: $name,
            id: $id,
            returns: Returns::$returns,
            effect: effect!($effect $(($($kind)*))?),
            args: &[$(Arg::$arg),*],
        },)*)*];
    };
}

table! {
    [OpenCl]
    GetPlatformIDs "clGetPlatformIDs" 0 Status Query [Capacity Listed CountOut];
    GetPlatformInfo "clGetPlatformInfo" 1 Status Query [Platform ParamName ParamSize ParamValue ParamSizeOut];
    GetDeviceIDs "clGetDeviceIDs" 2 Status Query [Platform DeviceType Capacity Listed CountOut];
    GetDeviceInfo "clGetDeviceInfo" 3 Status Query [Device ParamName ParamSize ParamValue ParamSizeOut];
    CreateContext "clCreateContext" 4 Pointer Create(Context) [Properties DeviceCount Devices Callback UserData Errcode];
    CreateContextFromType "clCreateContextFromType" 5 Pointer Create(Context) [Properties DeviceType Callback UserData Errcode];
    RetainContext "clRetainContext" 6 Status Retain(Context) [Context];
    ReleaseContext "clReleaseContext" 7 Status Release(Context) [Context];
    GetContextInfo "clGetContextInfo" 8 Status Query [Context ParamName ParamSize ParamValue ParamSizeOut];
    CreateCommandQueue "clCreateCommandQueue" 9 Pointer Create(Queue) [Context Device QueueFlags Errcode];
    RetainCommandQueue "clRetainCommandQueue" 10 Status Retain(Queue) [Queue];
    ReleaseCommandQueue "clReleaseCommandQueue" 11 Status Release(Queue) [Queue];
    GetCommandQueueInfo "clGetCommandQueueInfo" 12 Status Query [Queue ParamName ParamSize ParamValue ParamSizeOut];
    CreateBuffer "clCreateBuffer" 13 Pointer Create(Memory) [Context MemFlags Size HostPtr Errcode];
    CreateSubBuffer "clCreateSubBuffer" 14 Pointer Create(Memory) [Mem MemFlags Type BufferRegion Errcode];
    CreateImage2D "clCreateImage2D" 15 Pointer Create(Memory) [Context MemFlags ImageFormat Width Height HostRowPitch HostPtr Errcode];
    CreateImage3D "clCreateImage3D" 16 Pointer Create(Memory) [Context MemFlags ImageFormat Width Height Depth HostRowPitch HostSlicePitch HostPtr Errcode];
    RetainMemObject "clRetainMemObject" 17 Status Retain(Memory) [Mem];
    ReleaseMemObject "clReleaseMemObject" 18 Status Release(Memory) [Mem];
    GetSupportedImageFormats "clGetSupportedImageFormats" 19 Status Query [Context MemFlags Type Capacity ImageFormats CountOut];
    GetMemObjectInfo "clGetMemObjectInfo" 20 Status Query [Mem ParamName ParamSize ParamValue ParamSizeOut];
    GetImageInfo "clGetImageInfo" 21 Status Query [Mem ParamName ParamSize ParamValue ParamSizeOut];
    SetMemObjectDestructorCallback "clSetMemObjectDestructorCallback" 22 Status Special [Mem Callback UserData];
    CreateSampler "clCreateSampler" 23 Pointer Create(Sampler) [Context Enabled AddressingMode FilterMode Errcode];
    RetainSampler "clRetainSampler" 24 Status Retain(Sampler) [Sampler];
    ReleaseSampler "clReleaseSampler" 25 Status Release(Sampler) [Sampler];
    GetSamplerInfo "clGetSamplerInfo" 26 Status Query [Sampler ParamName ParamSize ParamValue ParamSizeOut];
    CreateProgramWithSource "clCreateProgramWithSource" 27 Pointer Create(Program) [Context Count Sources SourceLengths Errcode];
    CreateProgramWithBinary "clCreateProgramWithBinary" 28 Pointer Create(Program) [Context DeviceCount Devices BinaryLengths Binaries BinaryStatuses Errcode];
    RetainProgram "clRetainProgram" 29 Status Retain(Program) [Program];
    ReleaseProgram "clReleaseProgram" 30 Status Release(Program) [Program];
    BuildProgram "clBuildProgram" 31 Status Build [Program DeviceCount Devices Options Callback UserData];
    UnloadCompiler "clUnloadCompiler" 32 Status Special [];
    GetProgramInfo "clGetProgramInfo" 33 Status Query [Program ParamName ParamSize ParamValue ParamSizeOut];
    GetProgramBuildInfo "clGetProgramBuildInfo" 34 Status Query [Program Device ParamName ParamSize ParamAddress ParamSizeOut];
    CreateKernel "clCreateKernel" 35 Pointer Create(Kernel) [Program Name Errcode];
    CreateKernelsInProgram "clCreateKernelsInProgram" 36 Status Create(Kernel) [Program Capacity Created CountOut];
    RetainKernel "clRetainKernel" 37 Status Retain(Kernel) [Kernel];
    ReleaseKernel "clReleaseKernel" 38 Status Release(Kernel) [Kernel];
    SetKernelArg "clSetKernelArg" 39 Status SetArgument [Kernel Index Size Value];
    GetKernelInfo "clGetKernelInfo" 40 Status Query [Kernel ParamName ParamSize ParamValue ParamSizeOut];
    GetKernelWorkGroupInfo "clGetKernelWorkGroupInfo" 41 Status Query [Kernel Device ParamName ParamSize ParamValue ParamSizeOut];
    WaitForEvents "clWaitForEvents" 42 Status Wait [WaitCount WaitList];
    GetEventInfo "clGetEventInfo" 43 Status Poll [Event ParamName ParamSize ParamValue ParamSizeOut];
    CreateUserEvent "clCreateUserEvent" 44 Pointer Create(Event) [Context Errcode];
    RetainEvent "clRetainEvent" 45 Status Retain(Event) [Event];
    ReleaseEvent "clReleaseEvent" 46 Status Release(Event) [Event];
    SetUserEventStatus "clSetUserEventStatus" 47 Status SetUserEvent [Event ExecutionStatus];
    SetEventCallback "clSetEventCallback" 48 Status SetCallback [Event ExecutionStatus Callback UserData];
    GetEventProfilingInfo "clGetEventProfilingInfo" 49 Status QueryTimes [Event ParamName ParamSize ParamValue ParamSizeOut];
    Flush "clFlush" 50 Status Flush [Queue];
    Finish "clFinish" 51 Status Wait [Queue];
    EnqueueReadBuffer "clEnqueueReadBuffer" 52 Status Enqueue(Read) [Queue Mem Blocking Offset Size HostPtr WaitCount WaitList EventOut];
    EnqueueReadBufferRect "clEnqueueReadBufferRect" 53 Status Enqueue(Read) [Queue Mem Blocking Origin HostOrigin Region RowPitch SlicePitch HostRowPitch HostSlicePitch HostPtr WaitCount WaitList EventOut];
    EnqueueWriteBuffer "clEnqueueWriteBuffer" 54 Status Enqueue(Write) [Queue Mem Blocking Offset Size HostPtr WaitCount WaitList EventOut];
    EnqueueWriteBufferRect "clEnqueueWriteBufferRect" 55 Status Enqueue(Write) [Queue Mem Blocking Origin HostOrigin Region RowPitch SlicePitch HostRowPitch HostSlicePitch HostPtr WaitCount WaitList EventOut];
    EnqueueCopyBuffer "clEnqueueCopyBuffer" 56 Status Enqueue(Copy) [Queue SrcMem DstMem SrcOffset DstOffset Size WaitCount WaitList EventOut];
    EnqueueCopyBufferRect "clEnqueueCopyBufferRect" 57 Status Enqueue(Copy) [Queue SrcMem DstMem SrcOrigin DstOrigin Region SrcRowPitch SrcSlicePitch DstRowPitch DstSlicePitch WaitCount WaitList EventOut];
    EnqueueReadImage "clEnqueueReadImage" 58 Status Enqueue(Read) [Queue Mem Blocking Origin Region HostRowPitch HostSlicePitch HostPtr WaitCount WaitList EventOut];
    EnqueueWriteImage "clEnqueueWriteImage" 59 Status Enqueue(Write) [Queue Mem Blocking Origin Region HostRowPitch HostSlicePitch HostPtr WaitCount WaitList EventOut];
    EnqueueCopyImage "clEnqueueCopyImage" 60 Status Enqueue(Copy) [Queue SrcMem DstMem SrcOrigin DstOrigin Region WaitCount WaitList EventOut];
    EnqueueCopyImageToBuffer "clEnqueueCopyImageToBuffer" 61 Status Enqueue(Copy) [Queue SrcMem DstMem SrcOrigin Region DstOffset WaitCount WaitList EventOut];
    EnqueueCopyBufferToImage "clEnqueueCopyBufferToImage" 62 Status Enqueue(Copy) [Queue SrcMem DstMem SrcOffset DstOrigin Region WaitCount WaitList EventOut];
    EnqueueMapBuffer "clEnqueueMapBuffer" 63 Pointer Enqueue(Map) [Queue Mem Blocking MapFlags Offset Size WaitCount WaitList EventOut Errcode];
    EnqueueMapImage "clEnqueueMapImage" 64 Pointer Enqueue(Map) [Queue Mem Blocking MapFlags Origin Region RowPitchOut SlicePitchOut WaitCount WaitList EventOut Errcode];
    EnqueueUnmapMemObject "clEnqueueUnmapMemObject" 65 Status Enqueue(Unmap) [Queue Mem MappedPtr WaitCount WaitList EventOut];
    EnqueueNDRangeKernel "clEnqueueNDRangeKernel" 66 Status Enqueue(Launch) [Queue Kernel Dimensions GlobalOffset GlobalSize LocalSize WaitCount WaitList EventOut];
    EnqueueTask "clEnqueueTask" 67 Status Enqueue(Launch) [Queue Kernel WaitCount WaitList EventOut];
    EnqueueNativeKernel "clEnqueueNativeKernel" 68 Status Enqueue(HostFunction) [Queue Callback Data Size Count Mems Locations WaitCount WaitList EventOut];
    EnqueueAcquireD3D10ObjectsKHR "clEnqueueAcquireD3D10ObjectsKHR" 69 Status Enqueue(Acquire) [Queue Count Mems WaitCount WaitList EventOut];
    EnqueueReleaseD3D10ObjectsKHR "clEnqueueReleaseD3D10ObjectsKHR" 70 Status Enqueue(Release) [Queue Count Mems WaitCount WaitList EventOut];
    EnqueueAcquireGLObjects "clEnqueueAcquireGLObjects" 71 Status Enqueue(Acquire) [Queue Count Mems WaitCount WaitList EventOut];
    EnqueueReleaseGLObjects "clEnqueueReleaseGLObjects" 72 Status Enqueue(Release) [Queue Count Mems WaitCount WaitList EventOut];
    EnqueueMarker "clEnqueueMarker" 73 Status Enqueue(Marker) [Queue EventOut];
    EnqueueWaitForEvents "clEnqueueWaitForEvents" 74 Status Enqueue(Barrier) [Queue WaitCount WaitList];
    EnqueueBarrier "clEnqueueBarrier" 75 Status Enqueue(Barrier) [Queue];
    CreateFromGLBuffer "clCreateFromGLBuffer" 76 Pointer Create(Memory) [Context MemFlags GlObject Errcode];
    CreateFromGLTexture2D "clCreateFromGLTexture2D" 77 Pointer Create(Memory) [Context MemFlags Target Level GlObject Errcode];
    CreateFromGLTexture3D "clCreateFromGLTexture3D" 78 Pointer Create(Memory) [Context MemFlags Target Level GlObject Errcode];
    CreateFromGLRenderbuffer "clCreateFromGLRenderbuffer" 79 Pointer Create(Memory) [Context MemFlags GlObject Errcode];
    GetGLObjectInfo "clGetGLObjectInfo" 80 Status Query [Mem GlTypeOut GlObjectOut];
    GetGLTextureInfo "clGetGLTextureInfo" 81 Status Query [Mem ParamName ParamSize ParamValue ParamSizeOut];
    CreateEventFromGLsyncKHR "clCreateEventFromGLsyncKHR" 82 Pointer Create(Event) [Context Foreign Errcode];
    GetGLContextInfoKHR "clGetGLContextInfoKHR" 83 Status Query [Properties ParamName ParamSize ParamValue ParamSizeOut];
    CreateSubDevicesEXT "clCreateSubDevicesEXT" 84 Status Create(Device) [Device PartitionProperties Capacity Created CountOut];
    RetainDeviceEXT "clRetainDeviceEXT" 85 Status Retain(Device) [Device];
    ReleaseDeviceEXT "clReleaseDeviceEXT" 86 Status Release(Device) [Device];
    GetDeviceIDsFromD3D10KHR "clGetDeviceIDsFromD3D10KHR" 87 Status Query [Platform Type Foreign Target Capacity Listed CountOut];
    CreateFromD3D10BufferKHR "clCreateFromD3D10BufferKHR" 88 Pointer Create(Memory) [Context MemFlags Foreign Errcode];
    CreateFromD3D10Texture2DKHR "clCreateFromD3D10Texture2DKHR" 89 Pointer Create(Memory) [Context MemFlags Foreign Level Errcode];
    CreateFromD3D10Texture3DKHR "clCreateFromD3D10Texture3DKHR" 90 Pointer Create(Memory) [Context MemFlags Foreign Level Errcode];
    SetCommandQueueProperty "clSetCommandQueueProperty" 91 Status Special [Queue QueueFlags Enabled FlagsOut];
    CreateSubDevices "clCreateSubDevices" 92 Status Create(Device) [Device PartitionProperties Capacity Created CountOut];
    RetainDevice "clRetainDevice" 93 Status Retain(Device) [Device];
    ReleaseDevice "clReleaseDevice" 94 Status Release(Device) [Device];
    CreateImage "clCreateImage" 95 Pointer Create(Memory) [Context MemFlags ImageFormat ImageDescription HostPtr Errcode];
    CreateProgramWithBuiltInKernels "clCreateProgramWithBuiltInKernels" 96 Pointer Create(Program) [Context DeviceCount Devices Name Errcode];
    CompileProgram "clCompileProgram" 97 Status Build [Program DeviceCount Devices Options Count Programs HeaderNames Callback UserData];
    LinkProgram "clLinkProgram" 98 Pointer Create(Program) [Context DeviceCount Devices Options Count Programs Callback UserData Errcode];
    UnloadPlatformCompiler "clUnloadPlatformCompiler" 99 Status Special [Platform];
    GetKernelArgInfo "clGetKernelArgInfo" 100 Status Query [Kernel Index ParamName ParamSize ParamValue ParamSizeOut];
    EnqueueFillBuffer "clEnqueueFillBuffer" 101 Status Enqueue(Fill) [Queue Mem Pattern PatternSize Offset Size WaitCount WaitList EventOut];
    EnqueueFillImage "clEnqueueFillImage" 102 Status Enqueue(Fill) [Queue Mem Pattern Origin Region WaitCount WaitList EventOut];
    EnqueueMigrateMemObjects "clEnqueueMigrateMemObjects" 103 Status Enqueue(Migrate) [Queue Count Mems MigrationFlags WaitCount WaitList EventOut];
    EnqueueMarkerWithWaitList "clEnqueueMarkerWithWaitList" 104 Status Enqueue(Marker) [Queue WaitCount WaitList EventOut];
    EnqueueBarrierWithWaitList "clEnqueueBarrierWithWaitList" 105 Status Enqueue(Barrier) [Queue WaitCount WaitList EventOut];
    GetExtensionFunctionAddressForPlatform "clGetExtensionFunctionAddressForPlatform" 106 Pointer Query [Platform Name];
    CreateFromGLTexture "clCreateFromGLTexture" 107 Pointer Create(Memory) [Context MemFlags Target Level GlObject Errcode];
    GetExtensionFunctionAddress "clGetExtensionFunctionAddress" 108 Pointer Query [Name];
    CreateCommandQueueWithProperties "clCreateCommandQueueWithProperties" 109 Pointer Create(Queue) [Context Device Properties Errcode];
    CreatePipe "clCreatePipe" 110 Pointer Create(Memory) [Context MemFlags PacketSize PacketCount Properties Errcode];
    GetPipeInfo "clGetPipeInfo" 111 Status Query [Mem ParamName ParamSize ParamValue ParamSizeOut];
    SVMAlloc "clSVMAlloc" 112 Pointer Create(Allocation) [Context MemFlags Size Alignment];
    SVMFree "clSVMFree" 113 Nothing Release(Allocation) [Context SvmPtr];
    EnqueueSVMFree "clEnqueueSVMFree" 114 Status Enqueue(Free) [Queue Count SvmPtrs Callback UserData WaitCount WaitList EventOut];
    EnqueueSVMMemcpy "clEnqueueSVMMemcpy" 115 Status Enqueue(Copy) [Queue Blocking DstPtr SrcPtr Size WaitCount WaitList EventOut];
    EnqueueSVMMemFill "clEnqueueSVMMemFill" 116 Status Enqueue(Fill) [Queue SvmPtr Pattern PatternSize Size WaitCount WaitList EventOut];
    EnqueueSVMMap "clEnqueueSVMMap" 117 Status Enqueue(Map) [Queue Blocking MapFlags SvmPtr Size WaitCount WaitList EventOut];
    EnqueueSVMUnmap "clEnqueueSVMUnmap" 118 Status Enqueue(Unmap) [Queue SvmPtr WaitCount WaitList EventOut];
    CreateSamplerWithProperties "clCreateSamplerWithProperties" 119 Pointer Create(Sampler) [Context Properties Errcode];
    SetKernelArgSVMPointer "clSetKernelArgSVMPointer" 120 Status SetArgument [Kernel Index SvmPtr];
    SetKernelExecInfo "clSetKernelExecInfo" 121 Status SetArgument [Kernel ParamName ParamSize ParamValue];
    SVMAllocAMD "clSVMAllocAMD" 122 Pointer Create(Allocation) [Context MemFlags Size Alignment];
    SVMFreeAMD "clSVMFreeAMD" 123 Nothing Release(Allocation) [Context SvmPtr];
    EnqueueSVMFreeAMD "clEnqueueSVMFreeAMD" 124 Status Enqueue(Free) [Queue Count SvmPtrs Callback UserData WaitCount WaitList EventOut];
    EnqueueSVMMemcpyAMD "clEnqueueSVMMemcpyAMD" 125 Status Enqueue(Copy) [Queue Blocking DstPtr SrcPtr Size WaitCount WaitList EventOut];
    EnqueueSVMMemFillAMD "clEnqueueSVMMemFillAMD" 126 Status Enqueue(Fill) [Queue SvmPtr Pattern PatternSize Size WaitCount WaitList EventOut];
    EnqueueSVMMapAMD "clEnqueueSVMMapAMD" 127 Status Enqueue(Map) [Queue Blocking MapFlags SvmPtr Size WaitCount WaitList EventOut];
    EnqueueSVMUnmapAMD "clEnqueueSVMUnmapAMD" 128 Status Enqueue(Unmap) [Queue SvmPtr WaitCount WaitList EventOut];
    SetKernelArgSVMPointerAMD "clSetKernelArgSVMPointerAMD" 129 Status SetArgument [Kernel Index SvmPtr];
    SetKernelExecInfoAMD "clSetKernelExecInfoAMD" 130 Status SetArgument [Kernel ParamName ParamSize ParamValue];
    CreateSsgFileObjectAMD "clCreateSsgFileObjectAMD" 131 Pointer Create(File) [Context MemFlags Name Errcode];
    GetSsgFileObjectInfoAMD "clGetSsgFileObjectInfoAMD" 132 Status Query [SsgFile ParamName ParamSize ParamValue ParamSizeOut];
    RetainSsgFileObjectAMD "clRetainSsgFileObjectAMD" 133 Status Retain(File) [SsgFile];
    ReleaseSsgFileObjectAMD "clReleaseSsgFileObjectAMD" 134 Status Release(File) [SsgFile];
    EnqueueReadSsgFileAMD "clEnqueueReadSsgFileAMD" 135 Status Enqueue(Other) [Queue Mem Blocking Offset Size SsgFile SrcOffset WaitCount WaitList EventOut];
    EnqueueWriteSsgFileAMD "clEnqueueWriteSsgFileAMD" 136 Status Enqueue(Other) [Queue Mem Blocking Offset Size SsgFile DstOffset WaitCount WaitList EventOut];
    CloneKernel "clCloneKernel" 137 Pointer Create(Kernel) [Kernel Errcode];
    CreateProgramWithIL "clCreateProgramWithIL" 138 Pointer Create(Program) [Context Data Size Errcode];
    EnqueueSVMMigrateMem "clEnqueueSVMMigrateMem" 139 Status Enqueue(Migrate) [Queue Count SvmPtrs SvmSizes MigrationFlags WaitCount WaitList EventOut];
    GetDeviceAndHostTimer "clGetDeviceAndHostTimer" 140 Status Query [Device DeviceTimeOut HostTimeOut];
    GetHostTimer "clGetHostTimer" 141 Status Query [Device HostTimeOut];
    GetKernelSubGroupInfo "clGetKernelSubGroupInfo" 142 Status Query [Kernel Device ParamName Size Data ParamSize ParamValue ParamSizeOut];
    SetDefaultDeviceCommandQueue "clSetDefaultDeviceCommandQueue" 143 Status Special [Context Device Queue];
    SetProgramReleaseCallback "clSetProgramReleaseCallback" 144 Status Special [Program Callback UserData];
    SetProgramSpecializationConstant "clSetProgramSpecializationConstant" 145 Status Specialize [Program Index Size Data];
    CreateBufferWithProperties "clCreateBufferWithProperties" 147 Pointer Create(Memory) [Context Properties MemFlags Size HostPtr Errcode];
    CreateImageWithProperties "clCreateImageWithProperties" 148 Pointer Create(Memory) [Context Properties MemFlags ImageFormat ImageDescription HostPtr Errcode];
    SetContextDestructorCallback "clSetContextDestructorCallback" 149 Status Special [Context Callback UserData];
    CreateFromD3D11BufferKHR "clCreateFromD3D11BufferKHR" 150 Pointer Create(Memory) [Context MemFlags Foreign Errcode];
    CreateFromD3D11Texture2DKHR "clCreateFromD3D11Texture2DKHR" 151 Pointer Create(Memory) [Context MemFlags Foreign Level Errcode];
    CreateFromD3D11Texture3DKHR "clCreateFromD3D11Texture3DKHR" 152 Pointer Create(Memory) [Context MemFlags Foreign Level Errcode];
    EnqueueAcquireD3D11ObjectsKHR "clEnqueueAcquireD3D11ObjectsKHR" 153 Status Enqueue(Acquire) [Queue Count Mems WaitCount WaitList EventOut];
    EnqueueReleaseD3D11ObjectsKHR "clEnqueueReleaseD3D11ObjectsKHR" 154 Status Enqueue(Release) [Queue Count Mems WaitCount WaitList EventOut];
    CreateFromEGLImageKHR "clCreateFromEGLImageKHR" 155 Pointer Create(Memory) [Context Data Foreign MemFlags Properties Errcode];
    EnqueueAcquireEGLObjectsKHR "clEnqueueAcquireEGLObjectsKHR" 156 Status Enqueue(Acquire) [Queue Count Mems WaitCount WaitList EventOut];
    EnqueueReleaseEGLObjectsKHR "clEnqueueReleaseEGLObjectsKHR" 157 Status Enqueue(Release) [Queue Count Mems WaitCount WaitList EventOut];
    CreateCommandQueueWithPropertiesKHR "clCreateCommandQueueWithPropertiesKHR" 158 Pointer Create(Queue) [Context Device Properties Errcode];
    CreateProgramWithILKHR "clCreateProgramWithILKHR" 159 Pointer Create(Program) [Context Data Size Errcode];
    GetKernelSubGroupInfoKHR "clGetKernelSubGroupInfoKHR" 160 Status Query [Kernel Device ParamName Size Data ParamSize ParamValue ParamSizeOut];

    // cl_intel_unified_shared_memory. Its pointers have the roles of SVM's.
    HostMemAllocINTEL "clHostMemAllocINTEL" 161 Pointer Create(Allocation) [Context Properties Size Alignment Errcode];
    DeviceMemAllocINTEL "clDeviceMemAllocINTEL" 162 Pointer Create(Allocation) [Context Device Properties Size Alignment Errcode];
    SharedMemAllocINTEL "clSharedMemAllocINTEL" 163 Pointer Create(Allocation) [Context Device Properties Size Alignment Errcode];
    MemFreeINTEL "clMemFreeINTEL" 164 Status Release(Allocation) [Context SvmPtr];
    MemBlockingFreeINTEL "clMemBlockingFreeINTEL" 165 Status Release(Allocation) [Context SvmPtr];
    GetMemAllocInfoINTEL "clGetMemAllocInfoINTEL" 166 Status Query [Context SvmPtr ParamName ParamSize ParamValue ParamSizeOut];
    SetKernelArgMemPointerINTEL "clSetKernelArgMemPointerINTEL" 167 Status SetArgument [Kernel Index SvmPtr];
    EnqueueMemFillINTEL "clEnqueueMemFillINTEL" 168 Status Enqueue(Fill) [Queue SvmPtr Pattern PatternSize Size WaitCount WaitList EventOut];
    EnqueueMemsetINTEL "clEnqueueMemsetINTEL" 169 Status Enqueue(Fill) [Queue SvmPtr FillValue Size WaitCount WaitList EventOut];
    EnqueueMemcpyINTEL "clEnqueueMemcpyINTEL" 170 Status Enqueue(Copy) [Queue Blocking DstPtr SrcPtr Size WaitCount WaitList EventOut];
    EnqueueMigrateMemINTEL "clEnqueueMigrateMemINTEL" 171 Status Enqueue(Migrate) [Queue SvmPtr Size MigrationFlags WaitCount WaitList EventOut];
    EnqueueMemAdviseINTEL "clEnqueueMemAdviseINTEL" 172 Status Enqueue(Other) [Queue SvmPtr Size Advice WaitCount WaitList EventOut];

    // cl_khr_command_buffer. A `clCommand` call adds a command to the buffer, and runs nothing. Its
    // row is the signature of version 0.9.5, to which the recorder converts the earlier one.
    CreateCommandBufferKHR "clCreateCommandBufferKHR" 173 Pointer Create(Graph) [Count Queues Properties Errcode];
    RetainCommandBufferKHR "clRetainCommandBufferKHR" 174 Status Retain(Graph) [CommandBuffer];
    ReleaseCommandBufferKHR "clReleaseCommandBufferKHR" 175 Status Release(Graph) [CommandBuffer];
    FinalizeCommandBufferKHR "clFinalizeCommandBufferKHR" 176 Status Special [CommandBuffer];
    GetCommandBufferInfoKHR "clGetCommandBufferInfoKHR" 177 Status Query [CommandBuffer ParamName ParamSize ParamValue ParamSizeOut];
    EnqueueCommandBufferKHR "clEnqueueCommandBufferKHR" 178 Status Enqueue(Replay) [Count Queues CommandBuffer WaitCount WaitList EventOut];
    CommandBarrierWithWaitListKHR "clCommandBarrierWithWaitListKHR" 179 Status Record(Barrier) [CommandBuffer Queue Properties SyncPointCount SyncPoints SyncPointOut MutableOut];
    CommandCopyBufferKHR "clCommandCopyBufferKHR" 180 Status Record(Copy) [CommandBuffer Queue Properties SrcMem DstMem SrcOffset DstOffset Size SyncPointCount SyncPoints SyncPointOut MutableOut];
    CommandCopyBufferRectKHR "clCommandCopyBufferRectKHR" 181 Status Record(Copy) [CommandBuffer Queue Properties SrcMem DstMem SrcOrigin DstOrigin Region SrcRowPitch SrcSlicePitch DstRowPitch DstSlicePitch SyncPointCount SyncPoints SyncPointOut MutableOut];
    CommandCopyBufferToImageKHR "clCommandCopyBufferToImageKHR" 182 Status Record(Copy) [CommandBuffer Queue Properties SrcMem DstMem SrcOffset DstOrigin Region SyncPointCount SyncPoints SyncPointOut MutableOut];
    CommandCopyImageKHR "clCommandCopyImageKHR" 183 Status Record(Copy) [CommandBuffer Queue Properties SrcMem DstMem SrcOrigin DstOrigin Region SyncPointCount SyncPoints SyncPointOut MutableOut];
    CommandCopyImageToBufferKHR "clCommandCopyImageToBufferKHR" 184 Status Record(Copy) [CommandBuffer Queue Properties SrcMem DstMem SrcOrigin Region DstOffset SyncPointCount SyncPoints SyncPointOut MutableOut];
    CommandFillBufferKHR "clCommandFillBufferKHR" 185 Status Record(Fill) [CommandBuffer Queue Properties Mem Pattern PatternSize Offset Size SyncPointCount SyncPoints SyncPointOut MutableOut];
    CommandFillImageKHR "clCommandFillImageKHR" 186 Status Record(Fill) [CommandBuffer Queue Properties Mem Pattern Origin Region SyncPointCount SyncPoints SyncPointOut MutableOut];
    CommandNDRangeKernelKHR "clCommandNDRangeKernelKHR" 187 Status Record(Launch) [CommandBuffer Queue Properties Kernel Dimensions GlobalOffset GlobalSize LocalSize SyncPointCount SyncPoints SyncPointOut MutableOut];
    CommandSVMMemcpyKHR "clCommandSVMMemcpyKHR" 188 Status Record(Copy) [CommandBuffer Queue Properties DstPtr SrcPtr Size SyncPointCount SyncPoints SyncPointOut MutableOut];
    CommandSVMMemFillKHR "clCommandSVMMemFillKHR" 189 Status Record(Fill) [CommandBuffer Queue Properties SvmPtr Pattern PatternSize Size SyncPointCount SyncPoints SyncPointOut MutableOut];

    [Hsa]
    HsaInit "hsa_init" 0 Status Create(hsa::RUNTIME) [];
    HsaShutDown "hsa_shut_down" 0 Status Release(hsa::RUNTIME) [];
    HsaAgentGetInfo "hsa_agent_get_info" 0 Status Query [Agent];
    HsaQueueCreate "hsa_queue_create" 0 Status Create(hsa::QUEUE) [Agent Skipped Skipped Skipped Skipped Skipped Skipped Resource];
    HsaSoftQueueCreate "hsa_soft_queue_create" 0 Status Create(hsa::QUEUE) [Skipped Skipped Skipped Skipped Skipped Resource];
    HsaQueueDestroy "hsa_queue_destroy" 0 Status Release(hsa::QUEUE) [Resource];
    HsaSignalCreate "hsa_signal_create" 0 Status Create(hsa::SIGNAL) [Skipped Skipped Skipped Resource];
    HsaAmdSignalCreate "hsa_amd_signal_create" 0 Status Create(hsa::SIGNAL) [Skipped Skipped Skipped Skipped Resource];
    HsaSignalDestroy "hsa_signal_destroy" 0 Status Release(hsa::SIGNAL) [Resource];
    HsaExecutableCreate "hsa_executable_create" 0 Status Create(hsa::EXECUTABLE) [Skipped Skipped Skipped Resource];
    HsaExecutableCreateAlt "hsa_executable_create_alt" 0 Status Create(hsa::EXECUTABLE) [Skipped Skipped Skipped Resource];
    HsaExecutableDestroy "hsa_executable_destroy" 0 Status Release(hsa::EXECUTABLE) [Resource];
    HsaMemoryAllocate "hsa_memory_allocate" 0 Status Create(hsa::MEMORY) [Skipped Size Resource];
    HsaMemoryFree "hsa_memory_free" 0 Status Release(hsa::MEMORY) [Resource];
    HsaAmdMemoryPoolAllocate "hsa_amd_memory_pool_allocate" 0 Status Create(hsa::MEMORY) [Skipped Size Skipped Resource];
    HsaAmdMemoryPoolFree "hsa_amd_memory_pool_free" 0 Status Release(hsa::MEMORY) [Resource];
    HsaMemoryRegister "hsa_memory_register" 0 Status Create(hsa::REGISTRATION) [Resource Size];
    HsaMemoryDeregister "hsa_memory_deregister" 0 Status Release(hsa::REGISTRATION) [Resource Size];
    HsaAmdMemoryLock "hsa_amd_memory_lock" 0 Status Create(hsa::LOCK) [Resource Size];
    HsaAmdMemoryUnlock "hsa_amd_memory_unlock" 0 Status Release(hsa::LOCK) [Resource];
    HsaAmdInteropMapBuffer "hsa_amd_interop_map_buffer" 0 Status Create(hsa::INTEROP) [Skipped Skipped Skipped Skipped Skipped Resource];
    HsaAmdInteropUnmapBuffer "hsa_amd_interop_unmap_buffer" 0 Status Release(hsa::INTEROP) [Resource];
    HsaAmdIpcMemoryAttach "hsa_amd_ipc_memory_attach" 0 Status Create(hsa::IPC) [Skipped Size Skipped Skipped Resource];
    HsaAmdIpcMemoryDetach "hsa_amd_ipc_memory_detach" 0 Status Release(hsa::IPC) [Resource];
    HsaExtProgramCreate "hsa_ext_program_create" 0 Status Create(hsa::PROGRAM) [Skipped Skipped Skipped Skipped Resource];
    HsaExtProgramDestroy "hsa_ext_program_destroy" 0 Status Release(hsa::PROGRAM) [Resource];
    HsaExtImageCreate "hsa_ext_image_create" 0 Status Create(hsa::IMAGE) [Skipped Skipped Skipped Skipped Resource];
    HsaExtImageDestroy "hsa_ext_image_destroy" 0 Status Release(hsa::IMAGE) [Skipped Resource];
    HsaExtSamplerCreate "hsa_ext_sampler_create" 0 Status Create(hsa::SAMPLER) [Skipped Skipped Resource];
    HsaExtSamplerDestroy "hsa_ext_sampler_destroy" 0 Status Release(hsa::SAMPLER) [Skipped Resource];
    HsaAmdMemoryAsyncCopy "hsa_amd_memory_async_copy" 0 Status Enqueue(Copy) [DstPtr DstAgent SrcPtr SrcAgent Size];
    HsaAmdMemoryAsyncCopyRect "hsa_amd_memory_async_copy_rect" 0 Status Enqueue(Copy) [Skipped Skipped Skipped Skipped Region Agent];
    /// An HSA call that has no row. The record keeps its name.
    HsaOther "hsa_(other)" 0 Status Query [];
    /// A kernel dispatch of HSA, which no host call stands for.
    HsaDispatch "hsa_(dispatch)" 0 Nothing Pseudo [Name Agent GlobalSize LocalSize];

    // CUDA's rows do not have the C arguments, but a form that all calls of one kind share. The
    // recorder sees the driver's calls, and names each as the program wrote it.
    [Cuda]
    CuInit "cuInit" 0 Status Special [];
    /// Also stands for the first use of a context whose creation was not seen.
    CuDevicePrimaryCtxRetain "cuDevicePrimaryCtxRetain" 0 Status Create(Context) [Device Created];
    CuCtxCreate "cuCtxCreate" 0 Status Create(Context) [Device Created];
    CuCtxDestroy "cuCtxDestroy" 0 Status Release(Context) [Context];
    CudaDeviceReset "cudaDeviceReset" 0 Status Special [Context];
    CuDevicePrimaryCtxReset "cuDevicePrimaryCtxReset" 0 Status Special [Context];
    /// Only the release that destroys the context is recorded.
    CuDevicePrimaryCtxRelease "cuDevicePrimaryCtxRelease" 0 Status Special [Context];
    CudaDeviceSynchronize "cudaDeviceSynchronize" 0 Status Wait [Context];
    CuCtxSynchronize "cuCtxSynchronize" 0 Status Wait [Context];
    CudaStreamCreate "cudaStreamCreate" 0 Status Create(Queue) [Context CudaFlags Created];
    CuStreamCreate "cuStreamCreate" 0 Status Create(Queue) [Context CudaFlags Created];
    CudaStreamDestroy "cudaStreamDestroy" 0 Status Release(Queue) [Context Stream];
    CuStreamDestroy "cuStreamDestroy" 0 Status Release(Queue) [Context Stream];
    CudaStreamSynchronize "cudaStreamSynchronize" 0 Status Wait [Context Stream];
    CuStreamSynchronize "cuStreamSynchronize" 0 Status Wait [Context Stream];
    CudaStreamQuery "cudaStreamQuery" 0 Status Poll [Context Stream];
    CuStreamQuery "cuStreamQuery" 0 Status Poll [Context Stream];
    CudaStreamWaitEvent "cudaStreamWaitEvent" 0 Status Enqueue(Barrier) [Context Stream Event];
    CuStreamWaitEvent "cuStreamWaitEvent" 0 Status Enqueue(Barrier) [Context Stream Event];
    CudaEventCreate "cudaEventCreate" 0 Status Create(Event) [Context CudaFlags Created];
    CuEventCreate "cuEventCreate" 0 Status Create(Event) [Context CudaFlags Created];
    CudaEventDestroy "cudaEventDestroy" 0 Status Release(Event) [Context Event];
    CuEventDestroy "cuEventDestroy" 0 Status Release(Event) [Context Event];
    CudaEventRecord "cudaEventRecord" 0 Status Enqueue(Marker) [Context Stream Event];
    CuEventRecord "cuEventRecord" 0 Status Enqueue(Marker) [Context Stream Event];
    CudaEventSynchronize "cudaEventSynchronize" 0 Status Wait [Context Event];
    CuEventSynchronize "cuEventSynchronize" 0 Status Wait [Context Event];
    CudaEventQuery "cudaEventQuery" 0 Status Poll [Context Event];
    CuEventQuery "cuEventQuery" 0 Status Poll [Context Event];
    CudaEventElapsedTime "cudaEventElapsedTime" 0 Status QueryTimes [Context StartEvent Event];
    CuEventElapsedTime "cuEventElapsedTime" 0 Status QueryTimes [Context StartEvent Event];
    CudaMalloc "cudaMalloc" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CudaMallocPitch "cudaMallocPitch" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CuMemAlloc "cuMemAlloc" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CuMemAllocPitch "cuMemAllocPitch" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CudaMallocManaged "cudaMallocManaged" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CuMemAllocManaged "cuMemAllocManaged" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CudaMallocHost "cudaMallocHost" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CudaHostAlloc "cudaHostAlloc" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CuMemAllocHost "cuMemAllocHost" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CuMemHostAlloc "cuMemHostAlloc" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CudaHostRegister "cudaHostRegister" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CuMemHostRegister "cuMemHostRegister" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CuMemMap "cuMemMap" 0 Status Create(Allocation) [Context Size CudaFlags Location Created];
    CudaMallocAsync "cudaMallocAsync" 0 Status Create(Allocation) [Context Size CudaFlags Location Created Stream];
    CuMemAllocAsync "cuMemAllocAsync" 0 Status Create(Allocation) [Context Size CudaFlags Location Created Stream];
    CudaFree "cudaFree" 0 Status Release(Allocation) [Context Address];
    CuMemFree "cuMemFree" 0 Status Release(Allocation) [Context Address];
    CudaFreeHost "cudaFreeHost" 0 Status Release(Allocation) [Context Address];
    CuMemFreeHost "cuMemFreeHost" 0 Status Release(Allocation) [Context Address];
    CudaHostUnregister "cudaHostUnregister" 0 Status Release(Allocation) [Context Address];
    CuMemHostUnregister "cuMemHostUnregister" 0 Status Release(Allocation) [Context Address];
    CuMemUnmap "cuMemUnmap" 0 Status Release(Allocation) [Context Address];
    CudaFreeAsync "cudaFreeAsync" 0 Status Enqueue(Free) [Context Stream Address];
    CuMemFreeAsync "cuMemFreeAsync" 0 Status Enqueue(Free) [Context Stream Address];
    CudaMallocArray "cudaMallocArray" 0 Status Create(cuda::ARRAY) [Context Created];
    CuArrayCreate "cuArrayCreate" 0 Status Create(cuda::ARRAY) [Context Created];
    CudaFreeArray "cudaFreeArray" 0 Status Release(cuda::ARRAY) [Context Resource];
    CuArrayDestroy "cuArrayDestroy" 0 Status Release(cuda::ARRAY) [Context Resource];
    /// These matter only for the `escapes` in their details.
    CudaCreateTextureObject "cudaCreateTextureObject" 0 Status Special [Address];
    CuTexObjectCreate "cuTexObjectCreate" 0 Status Special [Address];
    CuTexRefSetAddress "cuTexRefSetAddress" 0 Status Special [Address];
    CudaIpcGetMemHandle "cudaIpcGetMemHandle" 0 Status Special [Address];
    CuIpcGetMemHandle "cuIpcGetMemHandle" 0 Status Special [Address];
    CudaMemPoolExportPointer "cudaMemPoolExportPointer" 0 Status Special [Address];
    CuMemPoolExportPointer "cuMemPoolExportPointer" 0 Status Special [Address];
    CudaHostGetDevicePointer "cudaHostGetDevicePointer" 0 Status Special [Address];
    CuMemHostGetDevicePointer "cuMemHostGetDevicePointer" 0 Status Special [Address];
    CudaMemcpy "cudaMemcpy" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CudaMemcpyAsync "cudaMemcpyAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CudaMemcpyPeer "cudaMemcpyPeer" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CudaMemcpyPeerAsync "cudaMemcpyPeerAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CudaMemcpyToSymbol "cudaMemcpyToSymbol" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CudaMemcpyToSymbolAsync "cudaMemcpyToSymbolAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CudaMemcpyFromSymbol "cudaMemcpyFromSymbol" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CudaMemcpyFromSymbolAsync "cudaMemcpyFromSymbolAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CuMemcpy "cuMemcpy" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CuMemcpyAsync "cuMemcpyAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CuMemcpyHtoD "cuMemcpyHtoD" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CuMemcpyHtoDAsync "cuMemcpyHtoDAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CuMemcpyDtoH "cuMemcpyDtoH" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CuMemcpyDtoHAsync "cuMemcpyDtoHAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CuMemcpyDtoD "cuMemcpyDtoD" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CuMemcpyDtoDAsync "cuMemcpyDtoDAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CuMemcpyPeer "cuMemcpyPeer" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CuMemcpyPeerAsync "cuMemcpyPeerAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Size];
    CudaMemcpy2D "cudaMemcpy2D" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Region DstRowPitch DstSlicePitch SrcRowPitch SrcSlicePitch];
    CudaMemcpy2DAsync "cudaMemcpy2DAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Region DstRowPitch DstSlicePitch SrcRowPitch SrcSlicePitch];
    CudaMemcpy3D "cudaMemcpy3D" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Region DstRowPitch DstSlicePitch SrcRowPitch SrcSlicePitch];
    CudaMemcpy3DAsync "cudaMemcpy3DAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Region DstRowPitch DstSlicePitch SrcRowPitch SrcSlicePitch];
    CuMemcpy2D "cuMemcpy2D" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Region DstRowPitch DstSlicePitch SrcRowPitch SrcSlicePitch];
    CuMemcpy2DAsync "cuMemcpy2DAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Region DstRowPitch DstSlicePitch SrcRowPitch SrcSlicePitch];
    CuMemcpy3D "cuMemcpy3D" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Region DstRowPitch DstSlicePitch SrcRowPitch SrcSlicePitch];
    CuMemcpy3DAsync "cuMemcpy3DAsync" 0 Status Enqueue(Copy) [Context Stream DstPtr DstLocation SrcPtr SrcLocation Region DstRowPitch DstSlicePitch SrcRowPitch SrcSlicePitch];
    CudaMemset "cudaMemset" 0 Status Enqueue(Fill) [Context Stream DstPtr DstLocation Size];
    CudaMemsetAsync "cudaMemsetAsync" 0 Status Enqueue(Fill) [Context Stream DstPtr DstLocation Size];
    CuMemset "cuMemset" 0 Status Enqueue(Fill) [Context Stream DstPtr DstLocation Size];
    CuMemsetAsync "cuMemsetAsync" 0 Status Enqueue(Fill) [Context Stream DstPtr DstLocation Size];
    CudaMemset2D "cudaMemset2D" 0 Status Enqueue(Fill) [Context Stream DstPtr DstLocation Region DstRowPitch DstSlicePitch];
    CudaMemset2DAsync "cudaMemset2DAsync" 0 Status Enqueue(Fill) [Context Stream DstPtr DstLocation Region DstRowPitch DstSlicePitch];
    CuMemsetD2 "cuMemsetD2" 0 Status Enqueue(Fill) [Context Stream DstPtr DstLocation Region DstRowPitch DstSlicePitch];
    CuMemsetD2Async "cuMemsetD2Async" 0 Status Enqueue(Fill) [Context Stream DstPtr DstLocation Region DstRowPitch DstSlicePitch];
    CudaMemPrefetchAsync "cudaMemPrefetchAsync" 0 Status Enqueue(Migrate) [Context Stream Address Size];
    CuMemPrefetchAsync "cuMemPrefetchAsync" 0 Status Enqueue(Migrate) [Context Stream Address Size];
    CudaLaunchKernel "cudaLaunchKernel" 0 Status Enqueue(Launch) [Context Stream Kernel Grid Block SharedBytes Pointers EmbeddedPointers];
    CuLaunchKernel "cuLaunchKernel" 0 Status Enqueue(Launch) [Context Stream Kernel Grid Block SharedBytes Pointers EmbeddedPointers];
    CudaLaunchHostFunc "cudaLaunchHostFunc" 0 Status Enqueue(HostFunction) [Context Stream Callback];
    CudaStreamAddCallback "cudaStreamAddCallback" 0 Status Enqueue(HostFunction) [Context Stream Callback];
    CuLaunchHostFunc "cuLaunchHostFunc" 0 Status Enqueue(HostFunction) [Context Stream Callback];
    CuStreamAddCallback "cuStreamAddCallback" 0 Status Enqueue(HostFunction) [Context Stream Callback];
    CudaGraphInstantiate "cudaGraphInstantiate" 0 Status Create(Graph) [Context Created];
    CuGraphInstantiate "cuGraphInstantiate" 0 Status Create(Graph) [Context Created];
    /// Empties the graph. Its nodes follow again.
    CudaGraphExecUpdate "cudaGraphExecUpdate" 0 Status Special [Context Graph];
    CuGraphExecUpdate "cuGraphExecUpdate" 0 Status Special [Context Graph];
    /// These four are not calls of the program. They list the nodes of an instantiated graph.
    CudaGraphAddKernelNode "cudaGraphAddKernelNode" 0 Status Record(Launch) [Context Graph Kernel Grid Block SharedBytes Pointers EmbeddedPointers];
    CudaGraphAddMemcpyNode "cudaGraphAddMemcpyNode" 0 Status Record(Copy) [Context Graph DstPtr DstLocation SrcPtr SrcLocation Region DstRowPitch DstSlicePitch SrcRowPitch SrcSlicePitch];
    CudaGraphAddMemsetNode "cudaGraphAddMemsetNode" 0 Status Record(Fill) [Context Graph DstPtr DstLocation Region DstRowPitch DstSlicePitch];
    CudaGraphAddNode "cudaGraphAddNode" 0 Status Record(Other) [Context Graph];
    CudaGraphLaunch "cudaGraphLaunch" 0 Status Enqueue(Replay) [Context Stream Graph];
    CuGraphLaunch "cuGraphLaunch" 0 Status Enqueue(Replay) [Context Stream Graph];
    CudaGraphExecDestroy "cudaGraphExecDestroy" 0 Status Release(Graph) [Context Graph];
    CuGraphExecDestroy "cuGraphExecDestroy" 0 Status Release(Graph) [Context Graph];
    CuModuleLoad "cuModuleLoad" 0 Status Create(Program) [Context Options Created];
    CuModuleLoadData "cuModuleLoadData" 0 Status Create(Program) [Context Options Created];
    CuLibraryLoadData "cuLibraryLoadData" 0 Status Create(Program) [Context Options Created];
    CuModuleUnload "cuModuleUnload" 0 Status Release(Program) [Context Program];
    CuLibraryUnload "cuLibraryUnload" 0 Status Release(Program) [Context Program];
    CublasCreate "cublasCreate" 0 Status Create(cuda::BLAS) [Context Created];
    CublasDestroy "cublasDestroy" 0 Status Release(cuda::BLAS) [Context Resource];
    CublasLtCreate "cublasLtCreate" 0 Status Create(cuda::BLAS_LT) [Context Created];
    CublasLtDestroy "cublasLtDestroy" 0 Status Release(cuda::BLAS_LT) [Context Resource];
    CudnnCreate "cudnnCreate" 0 Status Create(cuda::DNN) [Context Created];
    CudnnDestroy "cudnnDestroy" 0 Status Release(cuda::DNN) [Context Resource];
    CusolverDnCreate "cusolverDnCreate" 0 Status Create(cuda::SOLVER) [Context Created];
    CusolverDnDestroy "cusolverDnDestroy" 0 Status Release(cuda::SOLVER) [Context Resource];
    CusparseCreate "cusparseCreate" 0 Status Create(cuda::SPARSE) [Context Created];
    CusparseDestroy "cusparseDestroy" 0 Status Release(cuda::SPARSE) [Context Resource];
    CufftPlan1d "cufftPlan1d" 0 Status Create(cuda::FFT_PLAN) [Context Created];
    CufftPlan2d "cufftPlan2d" 0 Status Create(cuda::FFT_PLAN) [Context Created];
    CufftPlan3d "cufftPlan3d" 0 Status Create(cuda::FFT_PLAN) [Context Created];
    CufftPlanMany "cufftPlanMany" 0 Status Create(cuda::FFT_PLAN) [Context Created];
    CufftCreate "cufftCreate" 0 Status Create(cuda::FFT_PLAN) [Context Created];
    CufftDestroy "cufftDestroy" 0 Status Release(cuda::FFT_PLAN) [Context Resource];
    /// A CUDA call that has no row, and may order or touch anything. The record keeps its name.
    CudaOther "(unknown CUDA call)" 0 Status Special [];
    /// A call in a profile that has no row and no work on the device. The record keeps its name.
    CudaCall "(other CUDA call)" 0 Status Query [];
    /// A context or a stream that a profile's activities name.
    ProfiledContext "(context)" 0 Nothing Pseudo [Device Created];
    ProfiledStream "(stream)" 0 Nothing Pseudo [Context CudaFlags Created];
    /// An activity in a profile that has no call of its own, such as a node of a graph.
    BareKernel "(kernel)" 0 Nothing Pseudo [Context Stream Kernel Grid Block];
    BareCopy "(copy)" 0 Nothing Pseudo [Context Stream DstLocation SrcLocation Size];
    BareFill "(memset)" 0 Nothing Pseudo [Context Stream DstLocation Size];
    BareGraph "(graph)" 0 Nothing Pseudo [Context Stream];
    /// The device is done. That can be long after a profile's last call.
    ProfileEnd "(end of the profile)" 0 Nothing Pseudo [];

    // HIP's calls come only from profiles, so these rows have just the arguments that those show.
    [Hip]
    HipDeviceSynchronize "hipDeviceSynchronize" 0 Status Wait [Context];
    HipStreamSynchronize "hipStreamSynchronize" 0 Status Wait [Context Stream];
    HipStreamQuery "hipStreamQuery" 0 Status Poll [Context Stream];
    HipStreamWaitEvent "hipStreamWaitEvent" 0 Status Enqueue(Barrier) [Context Stream Event];
    HipEventRecord "hipEventRecord" 0 Status Enqueue(Marker) [Context Stream Event];
    HipEventSynchronize "hipEventSynchronize" 0 Status Wait [Context Event];
    HipEventQuery "hipEventQuery" 0 Status Poll [Context Event];
    HipMalloc "hipMalloc" 0 Status Create(Allocation) [];
    HipMallocManaged "hipMallocManaged" 0 Status Create(Allocation) [];
    HipHostMalloc "hipHostMalloc" 0 Status Create(Allocation) [];
    HipFree "hipFree" 0 Status Release(Allocation) [];
    HipHostFree "hipHostFree" 0 Status Release(Allocation) [];
    HipMemcpy "hipMemcpy" 0 Status Enqueue(Copy) [Context Stream DstLocation SrcLocation Size];
    HipMemcpyWithStream "hipMemcpyWithStream" 0 Status Enqueue(Copy) [Context Stream DstLocation SrcLocation Size];
    HipMemcpyAsync "hipMemcpyAsync" 0 Status Enqueue(Copy) [Context Stream DstLocation SrcLocation Size];
    HipMemset "hipMemset" 0 Status Enqueue(Fill) [Context Stream DstLocation Size];
    HipMemsetAsync "hipMemsetAsync" 0 Status Enqueue(Fill) [Context Stream DstLocation Size];
    HipLaunchKernel "hipLaunchKernel" 0 Status Enqueue(Launch) [Context Stream Kernel Grid Block];
    HipExtLaunchKernel "hipExtLaunchKernel" 0 Status Enqueue(Launch) [Context Stream Kernel Grid Block];
    HipModuleLaunchKernel "hipModuleLaunchKernel" 0 Status Enqueue(Launch) [Context Stream Kernel Grid Block];
    HipExtModuleLaunchKernel "hipExtModuleLaunchKernel" 0 Status Enqueue(Launch) [Context Stream Kernel Grid Block];
    HipGraphLaunch "hipGraphLaunch" 0 Status Enqueue(Replay) [Context Stream];
    HipModuleLoadData "hipModuleLoadData" 0 Status Create(Program) [Options];
    /// As `CudaCall`.
    HipCall "(other HIP call)" 0 Status Query [];

    [OpenCl]
    /// An OpenCL call that has no row. The record keeps its name and any handles it was given.
    Unknown "(unknown call)" 999 Status Special [];
    /// The driver enters a callback for `Resource`. `Type` is the [`Api`] that registered it, as
    /// an index into [`Api::ALL`].
    CallbackEnter "(callback entry)" 0 Nothing Pseudo [Type Resource ExecutionStatus];
    CallbackExit "(callback exit)" 0 Nothing Pseudo [];
    MarkerBegin "(marker begin)" 0 Nothing Pseudo [Name Group];
    /// Closes the thread's latest marker, and renames it if it has a name.
    MarkerEnd "(marker end)" 0 Nothing Pseudo [Name Group];
    /// What the recorder saw the program do to the host memory of a transfer. `Resource` is the
    /// transfer's [`crate::Details::watch`].
    HostFree "free" 0 Nothing Pseudo [Resource];
    HostRealloc "realloc" 0 Nothing Pseudo [Resource];
    HostUnmap "munmap" 0 Nothing Pseudo [Resource];
    FrameReturn "(return)" 0 Nothing Pseudo [Resource];
    HostChange "(change)" 0 Nothing Pseudo [Resource];
    HostAccess "(access)" 0 Nothing Pseudo [Resource];
    /// A log names the device behind a handle.
    DeviceNamed "(device)" 0 Nothing Pseudo [Device Name DeviceType];
    /// Calls are missing here, or could not be read.
    Gap "(gap)" 0 Nothing Pseudo [];
}
