<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
	<attached_gpus>3</attached_gpus>
	<gpu id="00000000:17:00.0">
		<product_name>NVIDIA L40S</product_name>
		<mig_mode><current_mig>N/A</current_mig><pending_mig>N/A</pending_mig></mig_mode>
		<mig_devices>
			None
		</mig_devices>
		<uuid>GPU-first</uuid>
		<minor_number>2</minor_number>
		<fb_memory_usage><total>46068 MiB</total><used>1000 MiB</used></fb_memory_usage>
		<bar1_memory_usage><total>65536 MiB</total><used>1 MiB</used></bar1_memory_usage>
		<utilization><gpu_util>50 %</gpu_util><memory_util>9 %</memory_util></utilization>
	</gpu>
	<gpu id="00000000:65:00.0">
		<product_name>NVIDIA A100-SXM4-80GB</product_name>
		<mig_mode><current_mig>Disabled</current_mig><pending_mig>Enabled</pending_mig></mig_mode>
		<mig_devices>
			None
		</mig_devices>
		<uuid>GPU-second</uuid>
		<minor_number>0</minor_number>
		<fb_memory_usage><total>81920 MiB</total><used>24 MiB</used></fb_memory_usage>
		<utilization><gpu_util>100 %</gpu_util></utilization>
	</gpu>
	<gpu id="00000000:CA:00.0">
		<product_name>NVIDIA A100-SXM4-80GB</product_name>
		<mig_mode><current_mig>Enabled</current_mig><pending_mig>Enabled</pending_mig></mig_mode>
		<mig_devices>
			<mig_device>
				<index>0</index>
				<gpu_instance_id>2</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<fb_memory_usage><total>40192 MiB</total><used>37 MiB</used></fb_memory_usage>
			</mig_device>
			<mig_device>
				<index>1</index>
				<gpu_instance_id>7</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<fb_memory_usage><total>9728 MiB</total><used>512 MiB</used></fb_memory_usage>
			</mig_device>
		</mig_devices>
		<uuid>GPU-third</uuid>
		<minor_number>1</minor_number>
		<fb_memory_usage><total>81920 MiB</total><used>549 MiB</used></fb_memory_usage>
		<utilization><gpu_util>N/A</gpu_util></utilization>
	</gpu>
</nvidia_smi_log>
