//! The rest of NVML's functions. A program that is linked against one has to find it to start,
//! and clients show its answer as N/A. That includes every setter: only a policy changes a GPU.

use crate::driver;
use crate::error::Error;

// The caller clears up the arguments, so these need not name any.
export! {
    fn
    nvmlComputeInstanceDestroy | nvmlComputeInstanceGetInfo | nvmlComputeInstanceGetInfo_v2
    | nvmlDeviceClearAccountingPids | nvmlDeviceClearCpuAffinity | nvmlDeviceClearEccErrorCounts
    | nvmlDeviceClearFieldValues | nvmlDeviceCreateGpuInstance
    | nvmlDeviceCreateGpuInstanceWithPlacement | nvmlDeviceDiscoverGpus
    | nvmlDeviceFreezeNvLinkUtilizationCounter | nvmlDeviceGetAPIRestriction
    | nvmlDeviceGetAccountingBufferSize | nvmlDeviceGetAccountingPids | nvmlDeviceGetAccountingStats
    | nvmlDeviceGetAccountingStats_v2 | nvmlDeviceGetActiveVgpus
    | nvmlDeviceGetAdaptiveClockInfoStatus | nvmlDeviceGetAdaptiveTgpModeInfo_v1
    | nvmlDeviceGetAddressingMode | nvmlDeviceGetApplicationsClock | nvmlDeviceGetAttributes
    | nvmlDeviceGetAttributes_v2 | nvmlDeviceGetAutoBoostedClocksEnabled
    | nvmlDeviceGetBBXTimeData_v1 | nvmlDeviceGetBankRemapperStatus_v1 | nvmlDeviceGetBoardId
    | nvmlDeviceGetBridgeChipInfo | nvmlDeviceGetCapabilities | nvmlDeviceGetClkMonStatus
    | nvmlDeviceGetClockOffsets | nvmlDeviceGetComputeInstanceId
    | nvmlDeviceGetConfComputeGpuAttestationReport | nvmlDeviceGetConfComputeGpuCertificate
    | nvmlDeviceGetConfComputeMemSizeInfo | nvmlDeviceGetConfComputeProtectedMemoryUsage
    | nvmlDeviceGetCoolerInfo | nvmlDeviceGetCreatableVgpus | nvmlDeviceGetCurrentClockFreqs
    | nvmlDeviceGetDefaultApplicationsClock | nvmlDeviceGetDefaultEccMode
    | nvmlDeviceGetDetailedEccErrors | nvmlDeviceGetDeviceHandleFromMigDeviceHandle
    | nvmlDeviceGetDramEncryptionMode | nvmlDeviceGetDriverModel | nvmlDeviceGetDriverModel_v2
    | nvmlDeviceGetDynamicPstatesInfo | nvmlDeviceGetEncoderCapacity | nvmlDeviceGetEncoderSessions
    | nvmlDeviceGetEncoderStats | nvmlDeviceGetFBCSessions | nvmlDeviceGetFBCStats
    | nvmlDeviceGetFanControlPolicy | nvmlDeviceGetFanControlPolicy_v2 | nvmlDeviceGetFanSpeed
    | nvmlDeviceGetFanSpeedRPM | nvmlDeviceGetFanSpeed_v2 | nvmlDeviceGetGpcClkMinMaxVfOffset
    | nvmlDeviceGetGpcClkVfOffset | nvmlDeviceGetGpuFabricInfo_v4 | nvmlDeviceGetGpuInstanceById
    | nvmlDeviceGetGpuInstanceId | nvmlDeviceGetGpuInstancePossiblePlacements
    | nvmlDeviceGetGpuInstancePossiblePlacements_v2 | nvmlDeviceGetGpuInstanceProfileInfo
    | nvmlDeviceGetGpuInstanceProfileInfoByIdV | nvmlDeviceGetGpuInstanceProfileInfoV
    | nvmlDeviceGetGpuInstanceRemainingCapacity | nvmlDeviceGetGpuInstances
    | nvmlDeviceGetGpuOperationMode | nvmlDeviceGetGridLicensableFeatures
    | nvmlDeviceGetGridLicensableFeatures_v4 | nvmlDeviceGetHandleByUUIDV
    | nvmlDeviceGetHostVgpuMode | nvmlDeviceGetHostname_v1
    | nvmlDeviceGetInforomConfigurationChecksum | nvmlDeviceGetIrqNum
    | nvmlDeviceGetLastBBXFlushTime | nvmlDeviceGetMarginTemperature
    | nvmlDeviceGetMemClkMinMaxVfOffset | nvmlDeviceGetMemClkVfOffset
    | nvmlDeviceGetMemoryErrorCounter | nvmlDeviceGetMemoryLimits_v1
    | nvmlDeviceGetMinMaxClockOfPState | nvmlDeviceGetMinMaxFanSpeed | nvmlDeviceGetModuleId
    | nvmlDeviceGetNumFans | nvmlDeviceGetNvLinkInfo | nvmlDeviceGetNvLinkTelemetrySamples_v1
    | nvmlDeviceGetNvLinkUtilizationControl | nvmlDeviceGetNvLinkUtilizationCounter
    | nvmlDeviceGetNvlinkBwMode | nvmlDeviceGetNvlinkSupportedBwModes
    | nvmlDeviceGetPcieLinkMaxSpeed | nvmlDeviceGetPcieSpeed | nvmlDeviceGetPdi
    | nvmlDeviceGetPerformanceModes | nvmlDeviceGetPgpuMetadataString | nvmlDeviceGetPlatformInfo
    | nvmlDeviceGetPowerMizerMode_v1 | nvmlDeviceGetPowerSource
    | nvmlDeviceGetProcessesUtilizationInfo | nvmlDeviceGetRemappedRows
    | nvmlDeviceGetRemappedRows_v2 | nvmlDeviceGetRepairStatus | nvmlDeviceGetRetiredPages
    | nvmlDeviceGetRetiredPagesPendingStatus | nvmlDeviceGetRetiredPages_v2
    | nvmlDeviceGetRowRemapperHistogram | nvmlDeviceGetRunningProcessDetailList
    | nvmlDeviceGetSamples | nvmlDeviceGetSramEccErrorStatus
    | nvmlDeviceGetSramUniqueUncorrectedEccErrorCounts | nvmlDeviceGetSupportedPerformanceStates
    | nvmlDeviceGetSupportedVgpus | nvmlDeviceGetTargetFanSpeed | nvmlDeviceGetThermalSettings
    | nvmlDeviceGetUnrepairableMemoryFlag_v1 | nvmlDeviceGetVgpuCapabilities
    | nvmlDeviceGetVgpuHeterogeneousMode | nvmlDeviceGetVgpuInstancesUtilizationInfo
    | nvmlDeviceGetVgpuMetadata | nvmlDeviceGetVgpuProcessUtilization
    | nvmlDeviceGetVgpuProcessesUtilizationInfo | nvmlDeviceGetVgpuSchedulerCapabilities
    | nvmlDeviceGetVgpuSchedulerLog | nvmlDeviceGetVgpuSchedulerLog_v2
    | nvmlDeviceGetVgpuSchedulerState | nvmlDeviceGetVgpuSchedulerState_v2
    | nvmlDeviceGetVgpuTypeCreatablePlacements | nvmlDeviceGetVgpuTypeSupportedPlacements
    | nvmlDeviceGetVgpuUtilization | nvmlDeviceGetViolationStatus | nvmlDeviceModifyDrainState
    | nvmlDevicePerfMetricsGetSamples_v1 | nvmlDevicePowerSmoothingActivatePresetProfile
    | nvmlDevicePowerSmoothingSetState | nvmlDevicePowerSmoothingUpdatePresetProfileParam
    | nvmlDeviceQueryDrainState | nvmlDeviceReadPRMCounters_v1 | nvmlDeviceReadWritePRM_v1
    | nvmlDeviceRemoveGpu | nvmlDeviceResetApplicationsClocks | nvmlDeviceResetGpuLockedClocks
    | nvmlDeviceResetMemoryLockedClocks | nvmlDeviceResetNvLinkErrorCounters
    | nvmlDeviceResetNvLinkUtilizationCounter | nvmlDeviceSetAPIRestriction
    | nvmlDeviceSetAccountingMode | nvmlDeviceSetAdaptiveTgpMode_v1
    | nvmlDeviceSetApplicationsClocks | nvmlDeviceSetAutoBoostedClocksEnabled
    | nvmlDeviceSetClockOffsets | nvmlDeviceSetComputeMode
    | nvmlDeviceSetConfComputeUnprotectedMemSize | nvmlDeviceSetCpuAffinity
    | nvmlDeviceSetDefaultAutoBoostedClocksEnabled | nvmlDeviceSetDefaultFanSpeed
    | nvmlDeviceSetDefaultFanSpeed_v2 | nvmlDeviceSetDramEncryptionMode | nvmlDeviceSetDriverModel
    | nvmlDeviceSetEccMode | nvmlDeviceSetFanControlPolicy | nvmlDeviceSetFanSpeed
    | nvmlDeviceSetFanSpeed_v2 | nvmlDeviceSetGpcClkVfOffset | nvmlDeviceSetGpuLockedClocks
    | nvmlDeviceSetGpuOperationMode | nvmlDeviceSetHostname_v1 | nvmlDeviceSetMemClkVfOffset
    | nvmlDeviceSetMemoryLimits_v1 | nvmlDeviceSetMemoryLockedClocks | nvmlDeviceSetMigMode
    | nvmlDeviceSetNvLinkDeviceLowPowerThreshold | nvmlDeviceSetNvLinkUtilizationControl
    | nvmlDeviceSetNvlinkBwMode | nvmlDeviceSetNvlinkBwModeAsync_v1 | nvmlDeviceSetPersistenceMode
    | nvmlDeviceSetPowerManagementLimit | nvmlDeviceSetPowerManagementLimit_v2
    | nvmlDeviceSetPowerMizerMode_v1 | nvmlDeviceSetRusdSettings_v1
    | nvmlDeviceSetTemperatureThreshold | nvmlDeviceSetVgpuCapabilities
    | nvmlDeviceSetVgpuHeterogeneousMode | nvmlDeviceSetVgpuSchedulerState
    | nvmlDeviceSetVgpuSchedulerState_v2 | nvmlDeviceSetVirtualizationMode
    | nvmlDeviceValidateInforom | nvmlDeviceVgpuForceGspUnload
    | nvmlDeviceWorkloadPowerProfileClearRequestedProfiles
    | nvmlDeviceWorkloadPowerProfileGetCurrentProfiles
    | nvmlDeviceWorkloadPowerProfileGetProfilesInfo
    | nvmlDeviceWorkloadPowerProfileSetRequestedProfiles
    | nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1 | nvmlEventSetGetContextCount_v1
    | nvmlEventSetGetContextData_v1 | nvmlEventSetGetContextInfo_v1
    | nvmlEventSetGetGpuOperationalEventContextLegacyXid_v1
    | nvmlEventSetRegisterGpuOperationalEvents_v1 | nvmlEventSetWait_v3
    | nvmlGetExcludedDeviceInfoByIndex | nvmlGetVgpuCompatibility | nvmlGetVgpuDriverCapabilities
    | nvmlGetVgpuVersion | nvmlGpmMetricsGet | nvmlGpmMigSampleGet | nvmlGpmQueryDeviceSupport
    | nvmlGpmQueryIfStreamingEnabled | nvmlGpmSampleAlloc | nvmlGpmSampleFree | nvmlGpmSampleGet
    | nvmlGpmSetStreamingEnabled | nvmlGpuInstanceCreateComputeInstance
    | nvmlGpuInstanceCreateComputeInstanceWithPlacement | nvmlGpuInstanceDestroy
    | nvmlGpuInstanceGetActiveVgpus | nvmlGpuInstanceGetComputeInstanceById
    | nvmlGpuInstanceGetComputeInstancePossiblePlacements
    | nvmlGpuInstanceGetComputeInstanceProfileInfo | nvmlGpuInstanceGetComputeInstanceProfileInfoV
    | nvmlGpuInstanceGetComputeInstanceRemainingCapacity | nvmlGpuInstanceGetComputeInstances
    | nvmlGpuInstanceGetCreatableVgpus | nvmlGpuInstanceGetInfo
    | nvmlGpuInstanceGetVgpuHeterogeneousMode | nvmlGpuInstanceGetVgpuSchedulerLog
    | nvmlGpuInstanceGetVgpuSchedulerLog_v2 | nvmlGpuInstanceGetVgpuSchedulerState
    | nvmlGpuInstanceGetVgpuSchedulerState_v2 | nvmlGpuInstanceGetVgpuTypeCreatablePlacements
    | nvmlGpuInstanceSetVgpuHeterogeneousMode | nvmlGpuInstanceSetVgpuSchedulerState
    | nvmlGpuInstanceSetVgpuSchedulerState_v2 | nvmlInternalGetExportTable | nvmlSetVgpuVersion
    | nvmlSystemEventSetCreate | nvmlSystemEventSetFree | nvmlSystemEventSetWait
    | nvmlSystemGetCPER_v1 | nvmlSystemGetConfComputeCapabilities
    | nvmlSystemGetConfComputeGpusReadyState | nvmlSystemGetConfComputeKeyRotationThresholdInfo
    | nvmlSystemGetConfComputeSettings | nvmlSystemGetConfComputeState | nvmlSystemGetDriverBranch
    | nvmlSystemGetHicVersion | nvmlSystemGetNvlinkBwMode | nvmlSystemGetProcessName
    | nvmlSystemGetTopologyGpuSet | nvmlSystemRegisterEvents
    | nvmlSystemSetConfComputeGpusReadyState | nvmlSystemSetConfComputeKeyRotationThresholdInfo
    | nvmlSystemSetNvlinkBwMode | nvmlUnitGetDevices | nvmlUnitGetFanSpeedInfo
    | nvmlUnitGetHandleByIndex | nvmlUnitGetLedState | nvmlUnitGetPsuInfo | nvmlUnitGetTemperature
    | nvmlUnitGetUnitInfo | nvmlUnitSetLedState | nvmlVgpuInstanceClearAccountingPids
    | nvmlVgpuInstanceGetAccountingMode | nvmlVgpuInstanceGetAccountingPids
    | nvmlVgpuInstanceGetAccountingStats | nvmlVgpuInstanceGetEccMode
    | nvmlVgpuInstanceGetEncoderCapacity | nvmlVgpuInstanceGetEncoderSessions
    | nvmlVgpuInstanceGetEncoderStats | nvmlVgpuInstanceGetFBCSessions | nvmlVgpuInstanceGetFBCStats
    | nvmlVgpuInstanceGetFbUsage | nvmlVgpuInstanceGetFrameRateLimit
    | nvmlVgpuInstanceGetGpuInstanceId | nvmlVgpuInstanceGetGpuPciId
    | nvmlVgpuInstanceGetLicenseInfo | nvmlVgpuInstanceGetLicenseInfo_v2
    | nvmlVgpuInstanceGetLicenseStatus | nvmlVgpuInstanceGetMdevUUID | nvmlVgpuInstanceGetMetadata
    | nvmlVgpuInstanceGetPlacementId | nvmlVgpuInstanceGetRuntimeStateSize | nvmlVgpuInstanceGetType
    | nvmlVgpuInstanceGetUUID | nvmlVgpuInstanceGetVmDriverVersion | nvmlVgpuInstanceGetVmID
    | nvmlVgpuInstanceSetEncoderCapacity | nvmlVgpuTypeGetBAR1Info | nvmlVgpuTypeGetCapabilities
    | nvmlVgpuTypeGetClass | nvmlVgpuTypeGetDeviceID | nvmlVgpuTypeGetFbReservation
    | nvmlVgpuTypeGetFrameRateLimit | nvmlVgpuTypeGetFramebufferSize
    | nvmlVgpuTypeGetGpuInstanceProfileId | nvmlVgpuTypeGetGspHeapSize | nvmlVgpuTypeGetLicense
    | nvmlVgpuTypeGetMaxInstances | nvmlVgpuTypeGetMaxInstancesPerGpuInstance
    | nvmlVgpuTypeGetMaxInstancesPerVm | nvmlVgpuTypeGetName | nvmlVgpuTypeGetNumDisplayHeads
    | nvmlVgpuTypeGetResolution
    () {
        driver::machine().and(Err(Error::NotSupported))
    }
}
