"""Runs SPIR-V through the `vulkan` package, on the one device that the environment selects."""

from __future__ import annotations

import collections
import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.drivers.serve import serve

Binding = tuple[int, ...]  # set, binding and element of an array; then a level, for an image
Fields = dict[str, Any]  # those of a `Texture` or a `Sampler` of benchmarks.peers

BUFFER_USES = (
    "storage_buffer",
    "uniform_buffer",
    "storage_texel_buffer",
    "uniform_texel_buffer",
    "transfer_src",
    "transfer_dst",
)
DEVICE_ADDRESS_USE, DEVICE_ADDRESS_MEMORY = 0x20000, 0x2  # bits that the package does not name
MEMORY = -1  # in place of a set, for a buffer that only pointers reach; its address follows


class Driver:
    def __init__(self, robust: bool) -> None:
        import vulkan

        self.vk: Any = vulkan
        vk = self.vk
        application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
        self.instance = vk.vkCreateInstance(
            vk.VkInstanceCreateInfo(pApplicationInfo=application), None
        )
        self.physical = vk.vkEnumeratePhysicalDevices(self.instance)[0]
        driver = vk.VkPhysicalDeviceDriverProperties()
        properties = vk.VkPhysicalDeviceProperties2(pNext=driver)
        vk.vkGetPhysicalDeviceProperties2(self.physical, vk.ffi.addressof(properties))
        self.version = vk.ffi.string(driver.driverInfo).decode()
        self.device = self._device_with_every_feature(robust)
        self.queue = vk.vkGetDeviceQueue(self.device, 0, 0)
        self.resources = contextlib.ExitStack()

    def _device_with_every_feature(self, robust: bool) -> Any:
        vk = self.vk
        features13 = vk.VkPhysicalDeviceVulkan13Features()
        features12 = vk.VkPhysicalDeviceVulkan12Features(pNext=features13)
        features11 = vk.VkPhysicalDeviceVulkan11Features(pNext=features12)
        features = vk.VkPhysicalDeviceFeatures2(pNext=features11)
        vk.vkGetPhysicalDeviceFeatures2(self.physical, vk.ffi.addressof(features))
        features.features.robustBufferAccess = robust
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=0, pQueuePriorities=[1.0], queueCount=1)
        info = vk.VkDeviceCreateInfo(pNext=features, pQueueCreateInfos=[queue])
        return vk.vkCreateDevice(self.physical, info, None)

    def _create(self, kind: str, **fields: Any) -> Any:
        """A Vulkan object that lives until the next load."""
        info = getattr(self.vk, f"Vk{kind}CreateInfo")(**fields)
        handle = getattr(self.vk, f"vkCreate{kind}")(self.device, info, None)
        self.resources.callback(getattr(self.vk, f"vkDestroy{kind}"), self.device, handle, None)
        return handle

    def load(
        self,
        spirv: bytes,
        entry: str,
        buffers: dict[Binding, bytes],
        uniform_buffers: set[Binding],
        textures: dict[Binding, Fields],
        samplers: dict[Binding, Fields],
        push_constants: bytes,
        specialization: dict[int, bytes],
        groups: tuple[int, int, int],
        partially_bound: bool,
    ) -> float:
        """Returns the seconds that making the pipeline took."""
        vk = self.vk
        self.resources.close()
        self.initial = buffers
        self.mapped: dict[Binding, Any] = {}
        self.copies: dict[Binding, tuple[Any, Any, Any]] = {}
        self.pool = self._create("CommandPool", queueFamilyIndex=0)
        descriptors = {
            key: self._buffer_descriptor(key, key in uniform_buffers)
            for key in buffers
            if key[:3] not in textures and key[0] != MEMORY
        }
        self.moves = [self._addressed(key) for key in buffers if key[0] == MEMORY]
        self.initial = {key: _relocated(data, self.moves) for key, data in buffers.items()}
        push_constants = _relocated(push_constants, self.moves)
        for key in textures | samplers:
            descriptors[key] = self._image_descriptor(key, textures.get(key), samplers.get(key))
        set_layouts, sets = self._descriptor_sets(descriptors, partially_bound)
        self.reset(list(buffers))
        push_constants += bytes(-len(push_constants) % 4)
        stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
        push_range = vk.VkPushConstantRange(stage, 0, len(push_constants))
        layout = self._create(
            "PipelineLayout",
            pSetLayouts=set_layouts,
            pPushConstantRanges=[push_range] if push_constants else None,
        )
        start = time.perf_counter()
        pipeline = self._pipeline(spirv, entry, specialization, layout)
        seconds = time.perf_counter() - start

        commands = self._begin_commands()
        point = vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkCmdBindPipeline(commands, point, pipeline)
        vk.vkCmdBindDescriptorSets(commands, point, layout, 0, len(sets), sets, 0, None)
        if push_constants:
            data = vk.ffi.from_buffer(push_constants)
            vk.vkCmdPushConstants(commands, layout, stage, 0, len(push_constants), data)
        vk.vkCmdDispatch(commands, *groups)
        vk.vkEndCommandBuffer(commands)
        self.submission = vk.VkSubmitInfo(pCommandBuffers=[commands])
        return seconds

    def _begin_commands(self) -> Any:
        vk = self.vk
        allocation = vk.VkCommandBufferAllocateInfo(commandPool=self.pool, commandBufferCount=1)
        commands = vk.vkAllocateCommandBuffers(self.device, allocation)[0]
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        return commands

    @contextlib.contextmanager
    def _run_commands(self) -> Iterator[Any]:
        """A command buffer that has run when the block ends."""
        vk, commands = self.vk, self._begin_commands()
        yield commands
        vk.vkEndCommandBuffer(commands)
        vk.vkQueueSubmit(self.queue, 1, vk.VkSubmitInfo(pCommandBuffers=[commands]), None)
        vk.vkQueueWaitIdle(self.queue)
        vk.vkFreeCommandBuffers(self.device, self.pool, 1, [commands])

    def _constant(self, prefix: str, word: str) -> Any:
        name = f"VK_{prefix}_{word.upper()}"
        return getattr(self.vk, name if hasattr(self.vk, name) else f"{name}_KHR")

    def _descriptor_sets(
        self, descriptors: dict[Binding, tuple[str, Fields]], partially_bound: bool
    ) -> tuple[list[Any], Any]:
        vk = self.vk
        kinds = {k: self._constant("DESCRIPTOR_TYPE", kind) for k, (kind, _) in descriptors.items()}
        counts = collections.Counter((key[0], key[1], kind) for key, kind in kinds.items())
        stage, layouts = vk.VK_SHADER_STAGE_COMPUTE_BIT, []
        for number in range(1 + max((key[0] for key in kinds), default=0)):
            bindings = [
                vk.VkDescriptorSetLayoutBinding(binding, kind, count, stage)
                for (owner, binding, kind), count in counts.items()
                if owner == number
            ]
            flags = [vk.VK_DESCRIPTOR_BINDING_PARTIALLY_BOUND_BIT * partially_bound] * len(bindings)
            more = vk.VkDescriptorSetLayoutBindingFlagsCreateInfo(pBindingFlags=flags or None)
            layouts.append(
                self._create("DescriptorSetLayout", pNext=more, pBindings=bindings or None)
            )
        used = {vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, *kinds.values()}
        sizes = [vk.VkDescriptorPoolSize(kind, len(kinds) + 1) for kind in used]
        pool = self._create("DescriptorPool", maxSets=len(layouts), pPoolSizes=sizes)
        sets = vk.vkAllocateDescriptorSets(
            self.device, vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        )
        for key, (_, fields) in descriptors.items():
            write = vk.VkWriteDescriptorSet(
                dstSet=sets[key[0]],
                dstBinding=key[1],
                dstArrayElement=key[2],
                descriptorCount=1,
                descriptorType=kinds[key],
                **fields,
            )
            vk.vkUpdateDescriptorSets(self.device, 1, [write], 0, None)
        return layouts, sets

    def _buffer_descriptor(self, key: Binding, is_uniform: bool) -> tuple[str, Fields]:
        whole = self.vk.VkDescriptorBufferInfo(self._buffer(key), 0, len(self.initial[key]))
        return "uniform_buffer" if is_uniform else "storage_buffer", {"pBufferInfo": [whole]}

    def _addressed(self, key: Binding) -> tuple[int, int, int]:
        """Makes a buffer for pointers. Gives the caller's address, the device's and its size."""
        info = self.vk.VkBufferDeviceAddressInfo(buffer=self._buffer(key))
        address = self.vk.lib.vkGetBufferDeviceAddress(self.device, self.vk.ffi.addressof(info))
        return key[1], address, len(self.initial[key])

    def _image_descriptor(
        self, key: Binding, texture: Fields | None, sampler: Fields | None
    ) -> tuple[str, Fields]:
        vk, kind, fields = self.vk, "sampler", {}
        if texture and texture["view"] == "buffer":
            view = self._create(
                "BufferView",
                buffer=self._buffer((*key, 0)),
                format=self._constant("FORMAT", texture["format"]),
                range=len(self.initial[(*key, 0)]),
            )
            kind = "storage_texel_buffer" if texture["storage"] else "uniform_texel_buffer"
            return kind, {"pTexelBufferView": [view]}
        if texture:
            kind = "storage_image" if texture["storage"] else "sampled_image"
            fields["imageView"] = self._image_view(key, **texture)
        if sampler:
            kind = "combined_image_sampler" if texture else kind
            fields["sampler"] = self._sampler(**sampler)
        info = vk.VkDescriptorImageInfo(imageLayout=vk.VK_IMAGE_LAYOUT_GENERAL, **fields)
        return kind, {"pImageInfo": [info]}

    def _image_view(
        self, key: Binding, format: str, view: str, storage: bool, shapes: list[tuple[int, ...]]
    ) -> Any:
        """An image in the general layout, with a buffer for each level to copy it through."""
        vk, code = self.vk, self._constant("FORMAT", format)
        rank = int(view[0]) if view[0].isdigit() else 2
        layers = shapes[0][0] if view.endswith(("array", "cube")) else 1
        extents = [vk.VkExtent3D(*(*shape[::-1][:rank], 1, 1)[:3]) for shape in shapes]
        usage = vk.VK_IMAGE_USAGE_STORAGE_BIT if storage else vk.VK_IMAGE_USAGE_SAMPLED_BIT
        image = self._create(
            "Image",
            flags=vk.VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT if "cube" in view else 0,
            imageType=self._constant("IMAGE_TYPE", f"{rank}d"),
            format=code,
            extent=extents[0],
            mipLevels=len(shapes),
            arrayLayers=layers,
            samples=1,
            usage=usage | vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT,
        )
        memory = self._memory(vk.vkGetImageMemoryRequirements(self.device, image))
        vk.vkBindImageMemory(self.device, image, memory, 0)
        is_depth = format.startswith(("d", "x8_d"))
        aspect = vk.VK_IMAGE_ASPECT_DEPTH_BIT if is_depth else vk.VK_IMAGE_ASPECT_COLOR_BIT
        whole = vk.VkImageSubresourceRange(aspect, 0, len(shapes), 0, layers)
        barrier = vk.VkImageMemoryBarrier(
            newLayout=vk.VK_IMAGE_LAYOUT_GENERAL, image=image, subresourceRange=whole
        )
        with self._run_commands() as commands:
            every = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
            vk.vkCmdPipelineBarrier(commands, every, every, 0, 0, None, 0, None, 1, [barrier])
        for level, extent in enumerate(extents):
            part = vk.VkImageSubresourceLayers(aspect, level, 0, layers)
            region = vk.VkBufferImageCopy(imageSubresource=part, imageExtent=extent)
            self.copies[(*key, level)] = self._buffer((*key, level)), image, region
        kind = self._constant("IMAGE_VIEW_TYPE", view)
        return self._create(
            "ImageView", image=image, viewType=kind, format=code, subresourceRange=whole
        )

    def _sampler(self, **state: Any) -> Any:
        modes = [self._constant("SAMPLER_ADDRESS_MODE", mode) for mode in state["address"]]
        return self._create(
            "Sampler",
            magFilter=self._constant("FILTER", state["mag_filter"]),
            minFilter=self._constant("FILTER", state["min_filter"]),
            mipmapMode=self._constant("SAMPLER_MIPMAP_MODE", state["mipmap"]),
            addressModeU=modes[0],
            addressModeV=modes[1],
            addressModeW=modes[2],
            mipLodBias=state["lod_bias"],
            minLod=state["min_lod"],
            maxLod=state["max_lod"],
            compareEnable=bool(state["compare"]),
            compareOp=self._constant("COMPARE_OP", state["compare"] or "never"),
            borderColor=self._constant("BORDER_COLOR", state["border"]),
            unnormalizedCoordinates=state["unnormalized"],
        )

    def _buffer(self, key: Binding) -> Any:
        vk, size = self.vk, len(self.initial[key])
        usage = sum(self._constant("BUFFER_USAGE", f"{use}_bit") for use in BUFFER_USES)
        buffer = self._create("Buffer", size=size, usage=usage | DEVICE_ADDRESS_USE)
        memory = self._memory(vk.vkGetBufferMemoryRequirements(self.device, buffer))
        vk.vkBindBufferMemory(self.device, buffer, memory, 0)
        self.mapped[key] = vk.vkMapMemory(self.device, memory, 0, size, 0)
        return buffer

    def _memory(self, needs: Any) -> Any:
        vk = self.vk
        wanted = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        properties = vk.vkGetPhysicalDeviceMemoryProperties(self.physical)
        index = next(
            n
            for n in range(properties.memoryTypeCount)
            if needs.memoryTypeBits >> n & 1
            and properties.memoryTypes[n].propertyFlags & wanted == wanted
        )
        flags = vk.VkMemoryAllocateFlagsInfo(flags=DEVICE_ADDRESS_MEMORY)
        allocation = vk.VkMemoryAllocateInfo(
            pNext=flags, allocationSize=needs.size, memoryTypeIndex=index
        )
        memory = vk.vkAllocateMemory(self.device, allocation, None)
        self.resources.callback(vk.vkFreeMemory, self.device, memory, None)
        return memory

    def _pipeline(self, spirv: bytes, entry: str, constants: dict[int, bytes], layout: Any) -> Any:
        vk = self.vk
        entries, data = [], b""
        for identifier, value in constants.items():
            entries.append(vk.VkSpecializationMapEntry(identifier, len(data), len(value)))
            data += value
        specialization = vk.VkSpecializationInfo(
            pMapEntries=entries or None, dataSize=len(data), pData=vk.ffi.from_buffer(data)
        )
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT,
            module=self._create("ShaderModule", codeSize=len(spirv), pCode=spirv),
            pName=entry,
            pSpecializationInfo=specialization,
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
        start = time.thread_time()
        pipeline = vk.vkCreateComputePipelines(self.device, vk.VK_NULL_HANDLE, 1, [info], None)[0]
        self.creation_seconds = time.thread_time() - start
        self.resources.callback(vk.vkDestroyPipeline, self.device, pipeline, None)
        return pipeline

    def pipeline_cpu_seconds(self) -> float:
        return self.creation_seconds

    def offers(self, format: int, storage: bool) -> bool:
        vk = self.vk
        features = vk.vkGetPhysicalDeviceFormatProperties(self.physical, format)
        use = self._constant("FORMAT_FEATURE", f"{'storage' if storage else 'sampled'}_image_bit")
        return bool(features.optimalTilingFeatures & use)

    def reset(self, keys: list[Binding]) -> None:
        for key in keys:
            self.mapped[key][:] = self.initial[key]
        for buffer, image, region in [self.copies[key] for key in keys if key in self.copies]:
            with self._run_commands() as commands:
                layout = self.vk.VK_IMAGE_LAYOUT_GENERAL
                self.vk.vkCmdCopyBufferToImage(commands, buffer, image, layout, 1, [region])

    def dispatch(self) -> float:
        # The C functions themselves: the package's wrappers would add microseconds.
        submit, wait = self.vk.lib.vkQueueSubmit, self.vk.lib.vkQueueWaitIdle
        queue, submission, fence = (
            self.queue,
            self.vk.ffi.addressof(self.submission),
            self.vk.ffi.NULL,
        )
        start = time.perf_counter()
        failure = submit(queue, 1, submission, fence) or wait(queue)
        seconds = time.perf_counter() - start
        if failure:
            raise RuntimeError(f"the dispatch gave VkResult {failure}")
        return seconds

    def repeat(self, count: int) -> list[float]:
        return [self.dispatch() for _ in range(count)]

    def read(self) -> dict[Binding, bytes]:
        for buffer, image, region in self.copies.values():
            with self._run_commands() as commands:
                layout = self.vk.VK_IMAGE_LAYOUT_GENERAL
                self.vk.vkCmdCopyImageToBuffer(commands, image, layout, buffer, 1, [region])
        back = [(ours, theirs, size) for theirs, ours, size in self.moves]
        return {key: _relocated(bytes(memory), back) for key, memory in self.mapped.items()}


def _relocated(data: bytes, moves: list[tuple[int, int, int]]) -> bytes:
    """The data with each aligned qword that points into a moved range following it."""
    if not moves:
        return data
    old = np.frombuffer(data, np.uint64, len(data) // 8)
    new = old.copy()
    for source, target, size in moves:
        offsets = old - np.uint64(source)
        new[offsets <= size] = offsets[offsets <= size] + np.uint64(target)
    return new.tobytes() + data[new.nbytes :]


if __name__ == "__main__":
    serve(lambda: Driver(robust="--robust" in sys.argv))
