// Fills `panel` with `count` terms, from `k_start` on, of the columns of B from `left` on. Of
// those, `filled` exist.
#if !B_ALONG_K
            Walker term = walker_at(AXES_OF(b_depth), k_start);
            ROLLED for (int k = 0; k < count; k++, advance(&term, AXES_OF(b_depth)))
                UNROLLED for (int j = 0; j < VECTORS; j++) {
                    const int lanes = clamp(filled - j * 16, (idx)0, (idx)16);
                    panel[k * VECTORS + j] = B_LANES(term.offset, left + (lanes ? j * 16 : 0), lanes);
                }
#else
            ROLLED for (int j = 0; j < VECTORS; j++)
                ROLLED for (int k = 0; k < count; k += 16) {
#if B_CONVERTS
                    Vector lines[16];  // Past the edge, the last column is read again.
                    ROLLED for (int n = 0; n < 16; n++)
                        lines[n] = B_LANES(min(left + j * 16 + n, cols - 1) * b_col, k_start + k,
                                           min(count - k, 16));
                    PASTE(turn_, REAL)(lines);
                    UNROLLED for (int n = 0; n < 16; n++) panel[(k + n) * VECTORS + j] = lines[n];
#else
                    PASTE(transpose_, REAL)(B_ADDRESS((left + j * 16) * b_col, k_start + k), b_col,
                                            count - k, min(filled - j * 16, (idx)16),
                                            panel + k * VECTORS + j, VECTORS);
#endif
                }
#endif
