"""The Vulkan features, properties and extensions that a script may ask for."""

from __future__ import annotations

from sim.conformance.amber.reader import Reader, quote_word, suggestion


def _names(prefix: str, names: str) -> set[str]:
    return {prefix + name for name in names.split()}


# A script that asks for one of these may still hold only compute work, which decides its result.
_GRAPHICS_FEATURES = {
    *_names(
        "",
        """fullDrawIndexUint32 imageCubeArray independentBlend geometryShader tessellationShader
        sampleRateShading dualSrcBlend logicOp multiDrawIndirect drawIndirectFirstInstance
        depthClamp depthBiasClamp fillModeNonSolid wideLines largePoints alphaToOne multiViewport
        samplerAnisotropy textureCompressionETC2 textureCompressionASTC_LDR textureCompressionBC
        occlusionQueryPrecise pipelineStatisticsQuery vertexPipelineStoresAndAtomics
        fragmentStoresAndAtomics shaderTessellationAndGeometryPointSize shaderImageGatherExtended
        shaderStorageImageExtendedFormats shaderStorageImageWriteWithoutFormat
        shaderSampledImageArrayDynamicIndexing shaderStorageImageArrayDynamicIndexing
        shaderClipDistance shaderCullDistance shaderResourceMinLod variableMultisampleRate
        inheritedQueries IndexTypeUint8Features.indexTypeUint8""",
    ),
    *_names(
        "SubgroupSupportedStages.",
        "vertex tessellationControl tessellationEvaluation geometry fragment",
    ),
}
_FEATURES = {
    *_GRAPHICS_FEATURES,
    *_names(
        "",
        """robustBufferAccess shaderFloat64 shaderInt64 shaderInt16
        shaderUniformBufferArrayDynamicIndexing shaderStorageBufferArrayDynamicIndexing
        SubgroupSupportedStages.compute
        ShaderSubgroupExtendedTypesFeatures.shaderSubgroupExtendedTypes
        ZeroInitializeWorkgroupMemoryFeatures.shaderZeroInitializeWorkgroupMemory""",
    ),
    *_names("VariablePointerFeatures.", "variablePointers variablePointersStorageBuffer"),
    *_names("Float16Int8Features.", "shaderFloat16 shaderInt8"),
    *_names("VulkanMemoryModelFeatures.", "vulkanMemoryModel vulkanMemoryModelDeviceScope"),
    *_names(
        "Storage8BitFeatures.",
        "storageBuffer8BitAccess uniformAndStorageBuffer8BitAccess storagePushConstant8",
    ),
    *_names(
        "Storage16BitFeatures.",
        "storageBuffer16BitAccess uniformAndStorageBuffer16BitAccess storagePushConstant16",
    ),
    *_names("SubgroupSizeControl.", "subgroupSizeControl computeFullSubgroups"),
    *_names(
        "SubgroupSupportedOperations.",
        "basic vote arithmetic ballot shuffle shuffleRelative clustered quad",
    ),
}
_LACKING_FEATURES = _names(
    "",
    """depthBounds shaderStorageImageMultisample shaderStorageImageReadWithoutFormat
    shaderResourceResidency sparseBinding sparseResidencyBuffer sparseResidencyImage2D
    sparseResidencyImage3D sparseResidency2Samples sparseResidency4Samples sparseResidency8Samples
    sparseResidency16Samples sparseResidencyAliased Storage16BitFeatures.storageInputOutput16
    DepthClampZeroOneFeatures.depthClampZeroOne CooperativeMatrixFeaturesKHR.cooperativeMatrix
    RayTracingPipelineFeaturesKHR.rayTracingPipeline
    AccelerationStructureFeaturesKHR.accelerationStructure
    BufferDeviceAddressFeatures.bufferDeviceAddress ShaderLongVectorFeaturesEXT.longVector""",
)
FEATURES = _FEATURES | _LACKING_FEATURES

# Each lets a shader ask for a mode, and the translator refuses the modes that it cannot give.
PROPERTIES = {
    f"FloatControlsProperties.shader{mode}Float{bits}"
    for mode in _names(
        "",
        "SignedZeroInfNanPreserve DenormPreserve DenormFlushToZero RoundingModeRTE RoundingModeRTZ",
    )
    for bits in (16, 32, 64)
}

_NEED_SPIRV_1_4 = {"VK_KHR_spirv_1_4", "VK_KHR_workgroup_memory_explicit_layout"}
_EXTENSIONS = {
    *_NEED_SPIRV_1_4,
    *_names(
        "VK_KHR_",
        """8bit_storage 16bit_storage get_physical_device_properties2 maintenance1 maintenance2
        maintenance3 maintenance4 relaxed_block_layout shader_atomic_int64 shader_float16_int8
        shader_float_controls shader_non_semantic_info shader_subgroup_extended_types
        shader_subgroup_uniform_control_flow shader_terminate_invocation
        storage_buffer_storage_class uniform_buffer_standard_layout variable_pointers
        vulkan_memory_model zero_initialize_workgroup_memory""",
    ),
    *_names(
        "VK_EXT_",
        """descriptor_indexing scalar_block_layout shader_subgroup_ballot shader_subgroup_vote
        subgroup_size_control""",
    ),
    *_names("VK_GOOGLE_", "decorate_string hlsl_functionality1 user_type"),
}


class Requirements:
    """What a script asks of the device. Each method reads a name, and refuses what is lacking."""

    def __init__(self) -> None:
        self.target_env = "spv1.0"

    def feature(self, reader: Reader) -> None:
        name = reader.one_of(FEATURES, "a device feature that Amber knows")
        if name in _LACKING_FEATURES:
            raise reader.unsupported(f"the simulated Gen9 lacks the feature {name}")

    def property(self, reader: Reader) -> None:
        reader.one_of(PROPERTIES, "a device property that Amber knows")

    def extension(self, reader: Reader) -> None:
        name = reader.word("the name of an extension")
        if not name.isidentifier() or not name.startswith("VK_"):
            hint = suggestion(name, FEATURES | _EXTENSIONS)
            raise reader.error(f"{quote_word(name)} is not a Vulkan extension{hint}")
        if name not in _EXTENSIONS:
            raise reader.unsupported(f"the simulated Gen9 lacks the extension {name}")
        if name in _NEED_SPIRV_1_4:
            self.target_env = "spv1.4"
