"""Users' tables, folders and arrays, and the files that skuq writes."""

# How the name begins of the file that Excel keeps beside an open workbook.
OPEN_IN_EXCEL = "~$"
