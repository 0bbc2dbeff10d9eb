"""The part of Caffe's format that is read, as descriptors for the protobuf library.

A field is `name:number:type`, followed by `*` if it repeats or by `=default`. A field that is not
here is refused, so those that cannot change a result are here too, with their insides `Skipped`.
"""

from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message: TypeAlias = Any  # Its class is made from the descriptors, so no checker knows its fields.

# The old format's layer types in the order of their numbers, with the new format's names.
OLD_TYPES = dict(
    pair.split(":")
    for pair in """
    NONE: ACCURACY:Accuracy BNLL:BNLL CONCAT:Concat CONVOLUTION:Convolution DATA:Data
    DROPOUT:Dropout EUCLIDEAN_LOSS:EuclideanLoss FLATTEN:Flatten HDF5_DATA:HDF5Data
    HDF5_OUTPUT:HDF5Output IM2COL:Im2col IMAGE_DATA:ImageData INFOGAIN_LOSS:InfogainLoss
    INNER_PRODUCT:InnerProduct LRN:LRN MULTINOMIAL_LOGISTIC_LOSS:MultinomialLogisticLoss
    POOLING:Pooling RELU:ReLU SIGMOID:Sigmoid SOFTMAX:Softmax SOFTMAX_LOSS:SoftmaxWithLoss
    SPLIT:Split TANH:TanH WINDOW_DATA:WindowData ELTWISE:Eltwise POWER:Power
    SIGMOID_CROSS_ENTROPY_LOSS:SigmoidCrossEntropyLoss HINGE_LOSS:HingeLoss MEMORY_DATA:MemoryData
    ARGMAX:ArgMax THRESHOLD:Threshold DUMMY_DATA:DummyData SLICE:Slice MVN:MVN ABSVAL:AbsVal
    SILENCE:Silence CONTRASTIVE_LOSS:ContrastiveLoss EXP:Exp DECONVOLUTION:Deconvolution
    """.split()  # noqa: SIM905
)

_ENUMS = {
    "Phase": "TRAIN TEST",
    "Engine": "DEFAULT CAFFE CUDNN",
    "Sharing": "STRICT PERMISSIVE",
    "Method": "MAX AVE STOCHASTIC",
    "Rounding": "CEIL FLOOR",
    "Operation": "PROD SUM MAX",
    "Region": "ACROSS_CHANNELS WITHIN_CHANNEL",
    "OldType": " ".join(OLD_TYPES),
}

_MESSAGES = {
    "Skipped": "",
    "Net": """name:1:string layers:2:OldLayer* input:3:string* input_dim:4:int32*
        force_backward:5:bool state:6:State debug_info:7:bool input_shape:8:Shape*
        layer:100:Layer*""",
    "Layer": """name:1:string type:2:string bottom:3:string* top:4:string* loss_weight:5:float*
        param:6:Param* blobs:7:Blob* include:8:Rule* exclude:9:Rule* phase:10:Phase=TEST
        propagate_down:11:bool* transform_param:100:Transform concat_param:104:Concat
        convolution_param:106:Convolution data_param:107:Source dropout_param:108:Dropout
        eltwise_param:110:Eltwise image_data_param:115:Source inner_product_param:117:InnerProduct
        lrn_param:118:LRN pooling_param:121:Pooling relu_param:123:ReLU softmax_param:125:Softmax
        slice_param:126:Slice window_data_param:129:Source prelu_param:131:PReLU
        batch_norm_param:139:BatchNorm scale_param:142:Scale input_param:143:Input""",
    "OldLayer": """layer:1:Skipped bottom:2:string* top:3:string* name:4:string type:5:OldType
        blobs:6:Blob* blobs_lr:7:float* weight_decay:8:float* concat_param:9:Concat
        convolution_param:10:Convolution data_param:11:Source dropout_param:12:Dropout
        image_data_param:15:Source inner_product_param:17:InnerProduct lrn_param:18:LRN
        pooling_param:19:Pooling window_data_param:20:Source eltwise_param:24:Eltwise
        relu_param:30:ReLU slice_param:31:Slice include:32:Rule* exclude:33:Rule*
        loss_weight:35:float* transform_param:36:Transform softmax_param:39:Softmax
        param:1001:string* blob_share_mode:1002:Sharing*""",
    "Shape": "dim:1:int64*",
    "Blob": """num:1:int32 channels:2:int32 height:3:int32 width:4:int32 data:5:float* diff:6:float*
        shape:7:Shape double_data:8:double* double_diff:9:double*""",
    "PackedBlob": "data:5:bytes double_data:8:bytes",  # A Blob's numbers as they lie in a file.
    "State": "phase:1:Phase=TEST level:2:int32 stage:3:string*",
    "Rule": """phase:1:Phase=TEST min_level:2:int32 max_level:3:int32 stage:4:string*
        not_stage:5:string*""",
    "Param": "name:1:string share_mode:2:Sharing lr_mult:3:float decay_mult:4:float",
    "Input": "shape:1:Shape*",
    "Source": "scale:2:float=1 mean_file:3:string crop_size:5:uint32",
    "Transform": "scale:1:float=1 crop_size:3:uint32 mean_file:4:string mean_value:5:float*",
    "BatchNorm": "use_global_stats:1:bool=true moving_average_fraction:2:float eps:3:float=1e-5",
    "Concat": "concat_dim:1:uint32=1 axis:2:int32=1",
    "Convolution": """num_output:1:uint32 bias_term:2:bool=true pad:3:uint32* kernel_size:4:uint32*
        group:5:uint32=1 stride:6:uint32* weight_filler:7:Skipped bias_filler:8:Skipped
        pad_h:9:uint32 pad_w:10:uint32 kernel_h:11:uint32 kernel_w:12:uint32 stride_h:13:uint32
        stride_w:14:uint32 engine:15:Engine axis:16:int32=1 force_nd_im2col:17:bool
        dilation:18:uint32*""",
    "Dropout": "dropout_ratio:1:float",
    "Eltwise": "operation:1:Operation=SUM coeff:2:float* stable_prod_grad:3:bool",
    "InnerProduct": """num_output:1:uint32 bias_term:2:bool=true weight_filler:3:Skipped
        bias_filler:4:Skipped axis:5:int32=1 transpose:6:bool""",
    "LRN": """local_size:1:uint32=5 alpha:2:float=1 beta:3:float=0.75 norm_region:4:Region
        k:5:float=1 engine:6:Engine""",
    "Pooling": """pool:1:Method kernel_size:2:uint32 stride:3:uint32=1 pad:4:uint32
        kernel_h:5:uint32 kernel_w:6:uint32 stride_h:7:uint32 stride_w:8:uint32 pad_h:9:uint32
        pad_w:10:uint32 engine:11:Engine global_pooling:12:bool round_mode:13:Rounding""",
    "PReLU": "filler:1:Skipped channel_shared:2:bool",
    "ReLU": "negative_slope:1:float engine:2:Engine",
    "Scale": """axis:1:int32=1 num_axes:2:int32=1 filler:3:Skipped bias_term:4:bool
        bias_filler:5:Skipped""",
    "Slice": "slice_dim:1:uint32=1 slice_point:2:uint32* axis:3:int32=1",
    "Softmax": "engine:1:Engine axis:2:int32=1",
}


def _add_field(message: Message, text: str) -> None:
    text, _, default = text.partition("=")
    name, number, kind = text.removesuffix("*").split(":")
    field = message.field.add(name=name, number=int(number), default_value=default or None)
    field.label = field.LABEL_REPEATED if text.endswith("*") else field.LABEL_OPTIONAL
    if kind in _ENUMS:
        field.type, field.type_name = field.TYPE_ENUM, f".caffe.{kind}.Value"
    elif kind in _MESSAGES:
        field.type, field.type_name = field.TYPE_MESSAGE, f".caffe.{kind}"
    else:
        field.type = field.Type.Value(f"TYPE_{kind.upper()}")
    if text.endswith("*") and name.endswith("data"):
        field.options.packed = True


def _classes(*names: str) -> list[Message]:
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto", package="caffe")
    for name, values in _ENUMS.items():
        # Each is in a message of its own, since two of them have a MAX.
        enum = file.message_type.add(name=name).enum_type.add(name="Value")
        for number, value in enumerate(values.split()):
            enum.value.add(name=value, number=number)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for text in fields.split():
            _add_field(message, text)
    pool = descriptor_pool.DescriptorPool()  # The default one may hold Caffe's own messages.
    pool.Add(file)
    return [
        message_factory.GetMessageClass(pool.FindMessageTypeByName(f"caffe.{name}"))
        for name in names
    ]


NetMessage, PackedBlob = _classes("Net", "PackedBlob")


def chosen(message: Message, field: str) -> str:
    """The name of an enum field's value."""
    enum = message.DESCRIPTOR.fields_by_name[field].enum_type
    return enum.values_by_number[getattr(message, field)].name
