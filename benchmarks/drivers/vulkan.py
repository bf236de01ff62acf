"""Runs SPIR-V through the `vulkan` package, on the one device that the environment selects."""

from __future__ import annotations

import collections
import contextlib
import sys
import time
from typing import Any

from benchmarks.drivers.serve import serve

Binding = tuple[int, int, int]  # set, binding, and element of an array of buffers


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
        push_constants: bytes,
        specialization: dict[int, bytes],
        groups: tuple[int, int, int],
    ) -> float:
        """Returns the seconds that making the pipeline took."""
        vk = self.vk
        self.resources.close()
        self.initial = buffers
        self.mapped: dict[Binding, Any] = {}
        set_layouts, sets = self._descriptor_sets(uniform_buffers)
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

        pool = self._create("CommandPool", queueFamilyIndex=0)
        allocation = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        commands = vk.vkAllocateCommandBuffers(self.device, allocation)[0]
        point = vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        vk.vkCmdBindPipeline(commands, point, pipeline)
        vk.vkCmdBindDescriptorSets(commands, point, layout, 0, len(sets), sets, 0, None)
        if push_constants:
            data = vk.ffi.from_buffer(push_constants)
            vk.vkCmdPushConstants(commands, layout, stage, 0, len(push_constants), data)
        vk.vkCmdDispatch(commands, *groups)
        vk.vkEndCommandBuffer(commands)
        self.submission = vk.VkSubmitInfo(pCommandBuffers=[commands])
        return seconds

    def _descriptor_sets(self, uniform_buffers: set[Binding]) -> tuple[list[Any], Any]:
        vk = self.vk
        storage, uniform = (
            vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
            vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
        )
        kinds = {key: uniform if key in uniform_buffers else storage for key in self.initial}
        counts = collections.Counter((key[0], key[1], kind) for key, kind in kinds.items())
        stage, layouts = vk.VK_SHADER_STAGE_COMPUTE_BIT, []
        for number in range(1 + max((key[0] for key in kinds), default=0)):
            bindings = [
                vk.VkDescriptorSetLayoutBinding(binding, kind, count, stage)
                for (owner, binding, kind), count in counts.items()
                if owner == number
            ]
            layouts.append(self._create("DescriptorSetLayout", pBindings=bindings or None))
        sizes = [vk.VkDescriptorPoolSize(kind, len(kinds) + 1) for kind in (storage, uniform)]
        pool = self._create("DescriptorPool", maxSets=len(layouts), pPoolSizes=sizes)
        sets = vk.vkAllocateDescriptorSets(
            self.device, vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        )
        for key, kind in kinds.items():
            whole = vk.VkDescriptorBufferInfo(self._buffer(key), 0, len(self.initial[key]))
            write = vk.VkWriteDescriptorSet(
                dstSet=sets[key[0]],
                dstBinding=key[1],
                dstArrayElement=key[2],
                descriptorCount=1,
                descriptorType=kind,
                pBufferInfo=[whole],
            )
            vk.vkUpdateDescriptorSets(self.device, 1, [write], 0, None)
        return layouts, sets

    def _buffer(self, key: Binding) -> Any:
        vk, size = self.vk, len(self.initial[key])
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
        buffer = self._create("Buffer", size=size, usage=usage)
        needs = vk.vkGetBufferMemoryRequirements(self.device, buffer)
        # Lavapipe has one memory type, which the host sees coherently.
        allocation = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=0)
        memory = vk.vkAllocateMemory(self.device, allocation, None)
        self.resources.callback(vk.vkFreeMemory, self.device, memory, None)
        vk.vkBindBufferMemory(self.device, buffer, memory, 0)
        self.mapped[key] = vk.vkMapMemory(self.device, memory, 0, size, 0)
        return buffer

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
        pipeline = vk.vkCreateComputePipelines(self.device, vk.VK_NULL_HANDLE, 1, [info], None)[0]
        self.resources.callback(vk.vkDestroyPipeline, self.device, pipeline, None)
        return pipeline

    def reset(self, keys: list[Binding]) -> None:
        for key in keys:
            self.mapped[key][:] = self.initial[key]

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
        return {key: bytes(memory) for key, memory in self.mapped.items()}


if __name__ == "__main__":
    serve(lambda: Driver(robust="--robust" in sys.argv))
