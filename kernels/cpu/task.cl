// The box of planes, rows and columns that this work-group, of one work-item, covers.
    const idx col_start = get_group_id(0) * task_cols, col_stop = min(cols, col_start + task_cols);
    const idx row_start = get_group_id(1) * task_rows, row_stop = min(rows, row_start + task_rows);
    const idx plane_start = THIRD_GROUP * task_planes;
    const idx plane_stop = min(planes, plane_start + task_planes);
