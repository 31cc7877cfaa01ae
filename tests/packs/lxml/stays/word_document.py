import docx
from PIL import Image

Image.linear_gradient("L").save("slope.png")
document = docx.Document()
document.add_heading("Report")
document.add_paragraph("Sales rose ").add_run("5 %").bold = True
document.add_table(2, 2).cell(1, 1).text = "é"
document.add_picture("slope.png", width=docx.shared.Inches(1))
document.save("report.docx")
print([(it.style.name, it.text) for it in docx.Document("report.docx").paragraphs])
