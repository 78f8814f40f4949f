"""What any statement does and writes, from its tokens alone."""
