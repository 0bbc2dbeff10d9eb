// The product of each matrix's pivots.

#include "linalg/matrices.cl"

KERNEL multiply_pivots(OPERAND(pivots), OPERAND(first), OPERAND(second), DETERMINANT_SIZES,
                       STRIDES(pivots), idx n) {
    const idx matrix = get_global_id(0);
    Product product = NO_FACTORS;
    for (idx k = 0; k < n; k++) multiply_by(&product, element(PLACE(pivots, 0, k)));
    WRITE_DETERMINANT(product, 1);
}
