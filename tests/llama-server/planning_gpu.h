// A ggml GPU that claims every operation and runs none, so that libllama plans a full offload on any machine.
#pragma once
#include <ggml-backend.h>

ggml_backend_dev_t planning_gpu();
